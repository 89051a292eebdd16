"use strict";

// b'Mb, where each row of the symmetric M is stored up to its diagonal.
function quadratic(matrix, weights) {
  let total = 0;
  matrix.forEach((row, i) => {
    row.forEach((entry, j) => {
      total += (i === j ? 1 : 2) * entry * weights[i] * weights[j];
    });
  });
  return total;
}

for (const composer of document.querySelectorAll(".composer")) {
  const all = (selector) => [...composer.querySelectorAll(selector)];
  const { covariances, residuals, noise, cutoff } = JSON.parse(composer.querySelector("script").textContent);
  const sliders = all("input[type=range]");

  const show = () => {
    const weights = sliders.map((slider) => Number(slider.value));
    sliders.forEach((slider, i) => {
      slider.nextElementSibling.textContent = weights[i].toFixed(2).replace("-0.00", "0.00");
    });
    const size = weights.reduce((sum, weight) => sum + weight * weight, 0);
    all("output").forEach((output, i) => {
      const variance = quadratic(covariances[i] ?? covariances[0], weights);
      if (variance > cutoff * size) {
        const r2 = 1 - quadratic(residuals[i] ?? noise, weights) / variance;
        output.textContent = (residuals[i] ? r2 : Math.max(r2, 0)).toFixed(3);
      } else {
        output.textContent = size ? "constant task" : "move a slider";
      }
    });
    const points = all("output").slice(0, residuals.length).map((output, i) => (
      [100 * (i + 0.5) / residuals.length, 100 - 100 * Math.max(Number(output.textContent), 0)]
    ));
    all("polyline.task")[0]?.setAttribute("points", points.filter(([, y]) => !isNaN(y)).join(" "));
  };

  sliders.forEach((slider) => slider.addEventListener("input", show));
  for (const button of all("button")) {
    button.addEventListener("click", () => {
      const weights = JSON.parse(button.dataset.weights);
      sliders.forEach((slider, i) => { slider.value = weights[i] ?? 0; });
      show();
    });
  }
  composer.querySelector("input[type=search]")?.addEventListener("input", (event) => {
    const wanted = event.target.value.toLowerCase();
    for (const row of all(".sliders .row")) {
      row.hidden = !row.firstElementChild.textContent.toLowerCase().includes(wanted);
    }
  });
  all("button")[0].click();
}
