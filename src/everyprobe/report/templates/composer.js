// The controls that compose a task, and its readouts.

const SNAP = 0.03; // of a slider's reach: a drag that ends nearer to 0 means 0
const KEYED_SNAP = 0.01; // an arrow key moves by less than SNAP, and could never leave 0

const composer = document.querySelector(".composer");
const all = (selector) => [...composer.querySelectorAll(selector)];
const data = JSON.parse(composer.querySelector("script[type='application/json']").textContent);
const scorers = scorersOf(data);
const rows = all(".sliders .row");
const sliders = all(".sliders [type=range]");
const boxes = all(".sliders .weight");
const search = composer.querySelector("[type=search]");
const remark = composer.querySelector(".missing");
const noWeights = data.sliders.map(() => 0);

let task = data.presets[0]; // everything in the section is drawn from it
let isComposed = false; // by the reader, and so worth a link

function taskName() {
  if (task.preset !== undefined) return task.preset;
  if (!task.weights) return data.alone.find((factor) => factor.name === task.alone).label;
  const used = data.sliders.filter((_, i) => task.weights[i]);
  if (used.length > 1) return `a mix of ${used.length} sliders`;
  return used[0]?.label ?? "none yet; move a slider";
}

function showScores() {
  const isEmpty = task.weights?.every((weight) => !weight);
  composer.querySelector(".task-name").textContent = taskName();
  for (const [kind, ofKind] of scorers) {
    const scores = ofKind.map((score) => score(task));
    all(`output.${kind}`).forEach((output, i) => {
      const r2 = scores[i];
      if (Number.isNaN(r2)) output.textContent = isEmpty ? "no task" : "constant task";
      else output.textContent = r2.toFixed(3).replace("-0.000", "0.000");
      output.closest("td")?.style.setProperty("--heat", `${70 * Math.max(r2 || 0, 0)}%`);
    });
    const points = scores.flatMap((r2, i) => (
      Number.isNaN(r2) ? [] : `${100 * (i + 0.5) / scores.length},${100 - 100 * Math.max(r2, 0)}`
    ));
    composer.querySelector(`polyline[data-of=${kind}]`)?.setAttribute("points", points.join(" "));
  }
}

// The control that is `inUse` must not change under the reader's hand.
function showWeights(inUse) {
  const weights = task.weights ?? noWeights;
  const reach = sliders.includes(inUse) ? Number(inUse.max) : Math.max(1, ...weights.map(Math.abs));
  weights.forEach((weight, i) => {
    Object.assign(sliders[i], { min: -reach, max: reach, value: weight });
    boxes[i].removeAttribute("aria-invalid");
    if (boxes[i] !== inUse) boxes[i].value = weightText(weight);
  });
}

function show(inUse) {
  showWeights(inUse);
  showScores();
}

function keepInLink() {
  if (isComposed) writeLink(data, task);
}

function compose(newTask, inUse) {
  task = newTask;
  isComposed = true;
  remark.textContent = "";
  show(inUse);
  // Browsers ignore a flood of changes to the address, so a slider waits until it is let go.
  if (!sliders.includes(inUse)) keepInLink();
}

function setWeight(at, weight, inUse) {
  const weights = [...(task.weights ?? noWeights)];
  weights[at] = weight;
  compose({ weights }, inUse);
}

function clearSearch() {
  for (const row of rows) row.hidden = false;
  if (search) search.value = "";
}

function followLink() {
  if (!location.hash.startsWith(LINK_PREFIX)) {
    // A link within the page has done its scrolling, and the task takes the address back.
    keepInLink();
    return;
  }
  const linked = linkedTask(data, location.hash);
  clearSearch();
  task = linked ?? data.presets[0];
  isComposed = linked !== null;
  remark.textContent = linked ? "" : "The link's task does not fit this page, so it was left out.";
  show();
  composer.scrollIntoView();
}

sliders.forEach((slider, at) => {
  let isKeyed = false;
  slider.addEventListener("keydown", () => { isKeyed = true; });
  for (const event of ["keyup", "blur"]) {
    slider.addEventListener(event, () => {
      isKeyed = false;
      keepInLink();
    });
  }
  slider.addEventListener("change", () => {
    if (!isKeyed) keepInLink();
  });
  slider.addEventListener("input", () => {
    const weight = Number(Number(slider.value).toPrecision(2));
    const snap = (isKeyed ? KEYED_SNAP : SNAP) * slider.max;
    setWeight(at, Math.abs(weight) < snap ? 0 : weight, slider);
  });
});

boxes.forEach((box, at) => {
  box.addEventListener("focus", () => box.select()); // or typing would add to the old weight
  box.addEventListener("input", () => {
    const weight = typedWeight(box.value);
    setWeight(at, weight ?? 0, box);
    if (weight === null) box.setAttribute("aria-invalid", "true");
  });
  // Only now is the text complete: "-" is how a number begins.
  box.addEventListener("change", () => {
    if (typedWeight(box.value) === null) {
      const fault = isAmbiguous(box.value) ? "has a comma that can be read two ways" : "is not a number";
      remark.textContent = `“${box.value}” ${fault}, so ${data.sliders[at].label} counts as 0.`;
    } else {
      box.value = weightText((task.weights ?? noWeights)[at]);
    }
  });
});

all(".presets button").forEach((button, at) => {
  button.addEventListener("click", () => {
    clearSearch();
    compose(data.presets[at] ?? { weights: noWeights }); // the last button clears
  });
});

// A search sets the task to what it finds, so that no hidden weight counts.
search?.addEventListener("input", () => {
  const text = search.value.trim();
  if (!text) {
    for (const row of rows) row.hidden = false;
    remark.textContent = "";
    return;
  }
  const result = searched(data, text);
  rows.forEach((row, i) => {
    row.hidden = i >= data.named || !result.terms.some((term) => mentions(data.sliders[i], term));
  });
  compose(result.task);
  remark.textContent = result.remark;
});

show();
followLink();
addEventListener("hashchange", followLink);
addEventListener("pageshow", () => show()); // going back, a browser restores the controls alone
