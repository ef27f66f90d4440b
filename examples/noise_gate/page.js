// The model's time constants are for this rate.
const sampleRate = 48000;
const element = (id) => document.getElementById(id);
export const sounds = {before: null, after: null};
let speakers = null;

function show(state, text) {
  element("status").dataset.state = state;
  element("status").textContent = text;
}

// Starts the sound in the context, through the gate or not. The promise ends when the sound does.
async function start(context, buffer, gated) {
  const source = new AudioBufferSourceNode(context, {buffer});
  let last = source;
  if (gated) {
    await context.audioWorklet.addModule("worklet.js");
    const wasm = await (await fetch("gate.wasm")).arrayBuffer();
    const mono = {channelCount: 1, channelCountMode: "explicit", outputChannelCount: [1]};
    last = source.connect(new AudioWorkletNode(context, "gate", {...mono, processorOptions: {wasm}}));
  }
  last.connect(context.destination);
  source.start();
  return new Promise((resolve, reject) => {
    last.onprocessorerror = reject;
    if (context instanceof OfflineAudioContext) context.startRendering().then(resolve, reject);
    else source.onended = resolve;
  });
}

// Four plucked notes in steady hiss.
function notesInHiss() {
  const pitches = [262, 330, 392, 523];
  const note = sampleRate / 2;
  const buffer = new AudioBuffer({length: pitches.length * note, sampleRate});
  const samples = buffer.getChannelData(0);
  for (let i = 0; i < samples.length; ++i) {
    const seconds = (i % note) / sampleRate - 0.1;
    const tone = Math.sin(2 * Math.PI * pitches[Math.floor(i / note)] * seconds);
    samples[i] = (seconds > 0) * 0.6 * Math.exp(-12 * seconds) * tone + 0.06 * (Math.random() - 0.5);
  }
  return buffer;
}

function draw(canvas, samples) {
  const {width, height} = canvas;
  const context = canvas.getContext("2d");
  const peaks = new Float32Array(width);
  samples.forEach((sample, i) => {
    const x = Math.floor((i * width) / samples.length);
    peaks[x] = Math.max(peaks[x], Math.abs(sample));
  });
  context.clearRect(0, 0, width, height);
  peaks.forEach((peak, x) => context.fillRect(x, ((1 - peak) * height) / 2, 1, peak * height));
}

// The same worklet draws the picture, as fast as it can run.
async function load(sound) {
  show("busy", "Loading…");
  try {
    const before = await sound;
    const begun = performance.now();
    const after = await start(new OfflineAudioContext(1, before.length, sampleRate), before, true);
    const milliseconds = Math.round(performance.now() - begun);
    Object.assign(sounds, {before, after});
    for (const name in sounds) draw(element(name), sounds[name].getChannelData(0));
    show("done", `Gated ${before.duration.toFixed(1)} seconds of sound in ${milliseconds} ms.`);
  } catch (error) {
    show("failed", `The sound cannot be gated: ${error.message}`);
  }
}

async function play(gated) {
  if (!sounds.before) return;
  speakers?.close();
  const context = (speakers = new AudioContext({sampleRate}));
  show("busy", "Playing…");
  try {
    await start(context, sounds.before, gated);
    show("done", gated ? "Played through the gate." : "Played as it is.");
  } catch (error) {
    if (context === speakers) show("failed", `The sound cannot be played: ${error.message}`);
  }
}

async function decode(file) {
  return new OfflineAudioContext(1, 1, sampleRate).decodeAudioData(await file.arrayBuffer());
}

element("play-before").onclick = () => play(false);
element("play-after").onclick = () => play(true);
element("chooser").onchange = ({target: {files}}) => files.length && load(decode(files[0]));
load(notesInHiss());
