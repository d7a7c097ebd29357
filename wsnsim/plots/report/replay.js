// Animates the recording that `build_replay` in replay.py embeds in the page.
"use strict";
const getElement = (id) => document.getElementById(id);
const recording = JSON.parse(getElement("recording").textContent);
const decodeBytes = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
const levels = new DataView(decodeBytes(recording.levels).buffer);
const deadBits = decodeBytes(recording.dead);
const MISSING_LEVEL = 65535;
const CANVAS_SIZE_PX = 1100;
const MARGIN_PX = 40;
const FRAME_INTERVAL_MS = 80;
const sensorCount = recording.ids.length;
const dimensionCount = recording.low[0].length;
const markerRadius = Math.min(13, Math.max(4, 150 / Math.sqrt(sensorCount)));
const canvas = getElement("network");
const slider = getElement("frame");
const context = canvas.getContext("2d");
const projectPoint = createProjection();
let sensorPositions = [];
let hoveredSensor = null;
let playbackTimer = null;

/** Returns a function from network coordinates to canvas pixels, with equal scales on both axes. */
function createProjection() {
  const ranges = [0, 1].map((axis) => computeRange(recording.points.flat().map((point) => point[axis])));
  const span = Math.max(...ranges.map(([low, high]) => high - low)) || 1;
  const getOffset = (point, axis) => (point[axis] - (ranges[axis][0] + ranges[axis][1]) / 2) / span;
  const center = CANVAS_SIZE_PX / 2;
  const innerSize = CANVAS_SIZE_PX - 2 * MARGIN_PX;
  return (point) => [center + innerSize * getOffset(point, 0), center - innerSize * getOffset(point, 1)];
}

/** Returns the minimum and maximum of `values`, ignoring null. */
function computeRange(values) {
  const numbers = values.filter((value) => value !== null);
  return [numbers.reduce((a, b) => Math.min(a, b), Infinity), numbers.reduce((a, b) => Math.max(a, b), -Infinity)];
}

/** Returns the dequantized state of `sensor` in `frame` and `dimension`, or NaN if it has none. */
function getValue(frame, sensor, dimension) {
  const level = levels.getUint16(2 * ((frame * sensorCount + sensor) * dimensionCount + dimension), true);
  if (level === MISSING_LEVEL) return NaN;
  const [low, high] = [recording.low[frame][dimension], recording.high[frame][dimension]];
  const fraction = level / (MISSING_LEVEL - 1);
  return low === high ? low : low * (1 - fraction) + high * fraction;
}

function isDead(frame, sensor) {
  const bit = frame * sensorCount + sensor;
  return Boolean((deadBits[bit >> 3] >> (bit & 7)) & 1);
}

/** Returns the entry of `frame` in `entries`, of which a static network has only one. */
function getFrameEntry(entries, frame) {
  return entries[frame % entries.length];
}

function formatValue(value, precision = 4) {
  return Number.isFinite(value) ? String(Number(value.toPrecision(precision))) : "no value";
}

function drawSegments(segments, color, width) {
  Object.assign(context, { strokeStyle: color, lineWidth: width });
  context.beginPath();
  for (const [start, end] of segments) {
    context.moveTo(...start);
    context.lineTo(...end);
  }
  context.stroke();
}

function drawCircle([x, y], radius, color) {
  Object.assign(context, { fillStyle: color, strokeStyle: "#333", lineWidth: radius > 6 ? 1.2 : 0.4 });
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
  context.stroke();
}

function drawCross([x, y]) {
  const diagonals = [markerRadius, -markerRadius].map((dy) => [[x - markerRadius, y - dy], [x + markerRadius, y + dy]]);
  drawSegments(diagonals, "#d55e00", 3);
}

/** Returns the pixel position of the state of `sensor` in `frame` if it is spatial, else the sensor's. */
function getMarkerPosition(frame, sensor) {
  if (!recording.hasSpatialStates || isDead(frame, sensor)) return sensorPositions[sensor];
  const state = [0, 1].map((dimension) => getValue(frame, sensor, dimension));
  return state.every(Number.isFinite) ? projectPoint(state) : sensorPositions[sensor];
}

/** Labels the color bar for `frame` and `dimension`, and returns a function from value to color. */
function updateColorScale(frame, dimension) {
  const frames = getElement("rescale").checked ? [frame] : [...recording.times.keys()];
  const bounds = frames.flatMap((index) => [recording.low[index][dimension], recording.high[index][dimension]]);
  const [low, high] = computeRange(bounds);
  const requiredDigits = 3 + Math.ceil(Math.log10(Math.max(-low, high) / (high - low)));
  const precision = Number.isFinite(requiredDigits) ? Math.min(15, Math.max(4, requiredDigits)) : 6;
  getElement("low").textContent = formatValue(low, precision);
  getElement("high").textContent = formatValue(high, precision);
  return (value) => {
    if (Number.isNaN(value)) return undefined;
    const fraction = high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5;
    return recording.colors[Math.round(Math.min(1, Math.max(0, fraction)) * (recording.colors.length - 1))];
  };
}

function drawNetwork(frame) {
  const links = [];
  const pairs = getFrameEntry(recording.links, frame);
  for (let index = 0; index < pairs.length; index += 2) {
    const endpoints = pairs.slice(index, index + 2);
    if (endpoints.some((sensor) => isDead(frame, sensor))) continue;
    links.push(endpoints.map((sensor) => sensorPositions[sensor]));
  }
  drawSegments(links, recording.hasSpatialStates ? "#e8e8e8" : "#cfcfcf", 1);
  if (recording.hasSpatialStates) {
    const displacements = sensorPositions.map((position, sensor) => [position, getMarkerPosition(frame, sensor)]);
    drawSegments(displacements, "#777", 1.2);
    for (const position of sensorPositions) drawCircle(position, markerRadius / 3, "#999");
  }
}

function drawFrame() {
  const [frame, dimension] = [slider.valueAsNumber, getElement("dimension").selectedIndex];
  const getColor = updateColorScale(frame, dimension);
  sensorPositions = getFrameEntry(recording.points, frame).map(projectPoint);
  context.clearRect(0, 0, CANVAS_SIZE_PX, CANVAS_SIZE_PX);
  drawNetwork(frame);
  sensorPositions.forEach((position, sensor) => {
    const value = getValue(frame, sensor, dimension);
    const color = recording.clusters ? recording.clusterColors[recording.clusters[frame][sensor]] : getColor(value);
    if (isDead(frame, sensor)) drawCross(position);
    else drawCircle(getMarkerPosition(frame, sensor), markerRadius, color ?? "white");
  });
  const phase = recording.phases[frame] ? `: ${recording.phases[frame]}` : "";
  const timeLabel = recording.titles[frame] + phase;
  getElement("time").textContent = timeLabel;
  slider.setAttribute("aria-valuetext", timeLabel);
  updateSensorLabel();
}

function updateSensorLabel() {
  if (hoveredSensor === null) return;
  const frame = slider.valueAsNumber;
  const values = recording.low[0].map((_, dimension) => formatValue(getValue(frame, hoveredSensor, dimension)));
  const cluster = recording.clusters?.[frame][hoveredSensor];
  const state = isDead(frame, hoveredSensor) ? "failed" : values.join(", ") + (cluster >= 0 ? ` (cluster ${cluster})` : "");
  getElement("sensor").textContent = `Sensor ${recording.ids[hoveredSensor]}: ${state}`;
}

function selectNearestSensor(event) {
  const [x, y] = [event.offsetX, event.offsetY].map((offset) => (offset * CANVAS_SIZE_PX) / canvas.clientWidth);
  const getDistance = (point) => Math.hypot(point[0] - x, point[1] - y);
  const distances = sensorPositions.map((position, sensor) =>
    Math.min(getDistance(position), getDistance(getMarkerPosition(slider.valueAsNumber, sensor))),
  );
  hoveredSensor = distances.indexOf(Math.min(...distances));
  updateSensorLabel();
}

function togglePlayback() {
  clearInterval(playbackTimer);
  if (playbackTimer === null && slider.value === slider.max) slider.value = 0;
  playbackTimer = playbackTimer === null ? setInterval(advanceFrame, FRAME_INTERVAL_MS) : null;
  getElement("play").textContent = playbackTimer === null ? "Play" : "Pause";
}

function advanceFrame() {
  slider.stepUp();
  drawFrame();
  if (slider.value === slider.max) togglePlayback();
}

canvas.width = canvas.height = CANVAS_SIZE_PX;
recording.low[0].forEach((_, dimension) => getElement("dimension").add(new Option(`value_${dimension}`)));
getElement("dimension").hidden = dimensionCount === 1;
getElement("color-bar").style.background = `linear-gradient(to right, ${recording.colors})`;
for (const id of ["frame", "dimension", "rescale"]) getElement(id).addEventListener("input", drawFrame);
canvas.addEventListener("pointermove", selectNearestSensor);
getElement("play").addEventListener("click", togglePlayback);
drawFrame();
