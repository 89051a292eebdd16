"use strict";

const SNAP = 0.03;

function unpacked(text) {
  return new Float64Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

// b'Mb. Each row of the symmetric M is stored up to its diagonal.
function quadratic(matrix, weights) {
  let total = 0, at = 0;
  weights.forEach((first, i) => {
    for (let j = 0; j <= i; j++) total += (i === j ? 1 : 2) * matrix[at++] * first * weights[j];
  });
  return total;
}

for (const composer of document.querySelectorAll(".composer")) {
  const all = (selector) => [...composer.querySelectorAll(selector)];
  const data = JSON.parse(composer.querySelector("script").textContent);
  const [covariances, residuals] = [data.covariances, data.residuals].map((own) => own.map(unpacked));
  const [sliders, boxes, rows] = ["[type=range]", "[type=number]", ".sliders .row"].map(all);
  const [search, title, missing] = ["[type=search]", ".task-name", ".missing"].map((own) => all(own)[0]);
  const names = [...rows.slice(0, data.named).map((row) => row.firstElementChild.textContent), ...data.others];
  // These two are the task. Everything on the page is drawn from them.
  let weights = [], single = -1; // `single` is one of the factors that have no slider

  const form = (matrix) => (
    single < 0 ? quadratic(matrix, weights) : matrix[matrix.length - names.length + single]
  );

  const show = (typing) => {
    weights.forEach((weight, i) => {
      sliders[i].value = weight;
      if (boxes[i] !== typing) boxes[i].value = weight.toFixed(2).replace("-0.00", "0.00");
    });
    const size = single < 0 ? weights.reduce((sum, weight) => sum + weight * weight, 0) : 1;
    all("output").forEach((output, i) => {
      const variance = form(covariances[data.covarianceOf[i] ?? 0]), r2 = 1 - form(residuals[i]) / variance;
      if (variance > data.cutoff * size) {
        output.textContent = (i < data.scored ? r2 : Math.max(r2, 0)).toFixed(3);
      } else {
        output.textContent = size ? "constant task" : "no task";
      }
      output.closest("td")?.style.setProperty("--heat", `${70 * Math.max(Number(output.textContent) || 0, 0)}%`);
    });
    const points = all("output").slice(0, data.scored).map((output, i) => (
      [100 * (i + 0.5) / data.scored, 100 - 100 * Math.max(Number(output.textContent), 0)]
    ));
    all("polyline.task")[0]?.setAttribute("points", points.filter(([, y]) => !isNaN(y)).join(" "));
  };

  const describe = () => {
    const used = weights.flatMap((weight, i) => (weight ? [rows[i].firstElementChild.textContent] : []));
    if (single >= 0) used.push(names[single]);
    title.textContent = used.length > 1 ? `a mix of ${used.length} sliders` : used[0] ?? "none yet; move a slider";
  };

  const set = (i, value, typing) => {
    weights[i] = Math.max(-1, Math.min(1, value));
    single = -1;
    describe();
    show(typing);
  };

  sliders.forEach((slider, i) => {
    // An arrow key moves by less than the snap, and could never leave 0.
    let keyed = false;
    slider.addEventListener("keydown", () => { keyed = true; });
    slider.addEventListener("keyup", () => { keyed = false; });
    slider.addEventListener("input", () => {
      const value = Number(slider.value);
      set(i, Math.abs(value) < (keyed ? 0.01 : SNAP) ? 0 : value);
    });
    boxes[i].addEventListener("input", () => set(i, Number(boxes[i].value), boxes[i]));
    boxes[i].addEventListener("change", () => { boxes[i].value = weights[i]; });
  });

  for (const button of all("button")) {
    button.addEventListener("click", () => {
      const preset = JSON.parse(button.dataset.weights);
      [weights, single] = [sliders.map((_, i) => preset[i] ?? 0), -1];
      for (const row of rows) row.hidden = false;
      if (search) search.value = missing.textContent = "";
      describe();
      if (preset.length) title.textContent = button.textContent;
      show();
    });
  }

  // A search sets the task to what it finds, so that no hidden weight counts.
  search?.addEventListener("input", () => {
    const text = search.value.trim().toLowerCase(), lower = names.map((name) => name.toLowerCase());
    const terms = lower.some((name) => name.includes(text)) ? [text] : text.split(",").map((own) => own.trim());
    const matches = (name) => terms.some((term) => term && name.includes(term));
    rows.forEach((row, i) => { row.hidden = Boolean(text) && !(i < data.named && matches(lower[i])); });
    missing.textContent = "";
    if (!text) return;
    const found = terms.filter(Boolean).map((term) => [
      lower.indexOf(term), lower.indexOf(`factor ${term}`), lower.findIndex((name) => name.includes(term)),
    ].find((at) => at >= 0) ?? -1);
    const apart = found.find((at) => at >= data.named), whole = !found.includes(-1);
    const mixable = whole && apart === undefined;
    weights = sliders.map((_, i) => Number(mixable && found.includes(i)));
    single = whole && found.length === 1 ? apart ?? -1 : -1;
    if (!whole) missing.textContent = "No factor matches that.";
    else if (!mixable) missing.textContent = `${names[apart]} has no slider, so this page scores it only alone.`;
    describe();
    show();
  });

  all("button")[0].click();
  addEventListener("pageshow", () => show());
}
