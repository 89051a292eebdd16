// A task is either { weights }, with one for each slider, or { alone }: the name of a category, or
// of a factor that has no slider, whose R² the page holds ready.

function unpacked(text) {
  return new Float64Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

// b'Mb. Each row of the symmetric M is stored up to its diagonal.
function quadratic(matrix, weights) {
  let total = 0;
  let at = 0;
  weights.forEach((first, i) => {
    for (let j = 0; j <= i; j++) total += (i === j ? 1 : 2) * matrix[at++] * first * weights[j];
  });
  return total;
}

// For each kind of readout, functions from a task to its R², which is NaN for a constant label.
function scorersOf(data) {
  const covariances = data.covariances.map(unpacked);
  const aloneNames = data.alone.map((factor) => factor.name);

  function scorer(readout) {
    const residuals = unpacked(readout.residuals);
    const aloneR2 = unpacked(readout.alone);
    return (task) => {
      if (!task.weights) return aloneR2[aloneNames.indexOf(task.alone)];
      const length = Math.hypot(...task.weights);
      const unit = task.weights.map((weight) => weight / length);
      const variance = quadratic(covariances[readout.covariance], unit);
      if (!(variance > data.cutoff)) return NaN;
      const r2 = 1 - quadratic(residuals, unit) / variance;
      return readout.isCeiling ? Math.max(r2, 0) : r2;
    };
  }

  return Object.entries(data.readouts).map(([kind, readouts]) => [kind, readouts.map(scorer)]);
}
