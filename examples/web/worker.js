// Runs the model away from the page's own thread: an ImageData in, and a larger one out.
const SCALE = 3;

// The C library refers to a few system calls, which this program never needs.
const unused = new Proxy({}, {get: () => () => 0});
const loading = WebAssembly.instantiateStreaming(fetch("enlarger.wasm"), {
  wasi_snapshot_preview1: unused,
  env: unused,
}).then(({instance}) => {
  instance.exports._initialize();
  return instance.exports;
});

function enlarge(code, {data, width, height}) {
  // Any call may grow the memory, which ends all earlier views of it.
  const bytes = (address, size) => new Uint8ClampedArray(code.memory.buffer, address >>> 0, size);
  const size = data.length * SCALE * SCALE;
  if (size >= 2 ** 31) throw new Error("the picture is too large");
  const small = code.allocate(data.length);
  const large = code.allocate(size);
  try {
    if (small) bytes(small, data.length).set(data);
    if (code.enlarge(small, width, height, large)) {
      const text = bytes(code.last_error());
      throw new Error(new TextDecoder().decode(text.subarray(0, text.indexOf(0))));
    }
    return new ImageData(bytes(large, size).slice(), width * SCALE);
  } finally {
    code.release(small);
    code.release(large);
  }
}

onmessage = async ({data: picture}) => {
  try {
    const code = await loading;
    const start = performance.now();
    postMessage({picture: enlarge(code, picture), milliseconds: performance.now() - start});
  } catch (error) {
    postMessage({error: error.message});
  }
};
