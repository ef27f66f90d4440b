// Runs the model on the browser's audio thread, a block at a time.
const BLOCK = 128;

// The C library refers to a few system calls, which this program never needs.
const unused = new Proxy({}, {get: () => () => 0});

class Gate extends AudioWorkletProcessor {
  // A worklet cannot fetch, so the page hands it the bytes of gate.wasm.
  constructor({processorOptions: {wasm}}) {
    super();
    const imports = {wasi_snapshot_preview1: unused, env: unused};
    this.code = new WebAssembly.Instance(new WebAssembly.Module(wasm), imports).exports;
    this.code._initialize();
    this.check(this.code.start());
    // The memory does not grow after the start, so these views last.
    this.input = new Float32Array(this.code.memory.buffer, this.code.input_block(), BLOCK);
    this.output = new Float32Array(this.code.memory.buffer, this.code.output_block(), BLOCK);
  }

  check(failed) {
    if (!failed) return;
    const text = new Uint8Array(this.code.memory.buffer, this.code.last_error());
    throw new Error(String.fromCharCode(...text.subarray(0, text.indexOf(0))));
  }

  process([[noisy]], [[gated]]) {
    // An input has no channels while nothing plays into it.
    if (noisy) this.input.set(noisy);
    else this.input.fill(0);
    this.check(this.code.push());
    gated.set(this.output);
    return true;
  }
}

registerProcessor("gate", Gate);
