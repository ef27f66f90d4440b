const [small, large, status, chooser] = ["small", "large", "status", "chooser"].map((id) =>
  document.getElementById(id),
);
const worker = new Worker("worker.js");

function show(state, text) {
  status.dataset.state = state;
  status.textContent = text;
}

async function enlarge(file) {
  try {
    const picture = await createImageBitmap(await file);
    const {width, height} = picture;
    Object.assign(small, {width, height});
    const context = small.getContext("2d");
    context.drawImage(picture, 0, 0);
    show("busy", "Enlarging…");
    worker.postMessage(context.getImageData(0, 0, width, height));
  } catch (error) {
    show("failed", `The picture cannot be read: ${error.message}`);
  }
}

worker.onmessage = ({data: {picture, milliseconds, error}}) => {
  if (error) return show("failed", `The picture cannot be enlarged: ${error}`);
  Object.assign(large, {width: picture.width, height: picture.height});
  large.getContext("2d").putImageData(picture, 0, 0);
  show("done", `Enlarged to ${picture.width} by ${picture.height} in ${Math.round(milliseconds)} ms.`);
};

chooser.onchange = () => chooser.files.length && enlarge(chooser.files[0]);
enlarge(fetch("sunset.png").then((response) => response.blob()));
