// The task in the page's address, as JSON after "#task=". It goes by names, so that a link still
// means the same once the report has been written again with its factors in another order.

const LINK_PREFIX = "#task=";

function stateOf(data, task) {
  if (task.preset !== undefined) return { preset: task.preset };
  if (!task.weights) return { alone: task.alone };
  const pairs = data.sliders.map((factor, i) => [factor.name, task.weights[i]]);
  return { weights: pairs.filter(([, weight]) => weight) };
}

function writeLink(data, task) {
  const link = LINK_PREFIX + encodeURIComponent(JSON.stringify(stateOf(data, task)));
  try {
    history.replaceState(null, "", link);
  } catch {
    // A page in a sandboxed frame has no address to change, and works without one.
  }
}

// Anyone can write a link, so it gives null unless all of it is a task of this page.
function linkedTask(data, link) {
  let stated;
  try {
    stated = JSON.parse(decodeURIComponent(link.slice(LINK_PREFIX.length)));
  } catch {
    return null;
  }
  if (Array.isArray(stated?.weights)) return taskOfPairs(data, stated.weights);
  if (data.alone.some((factor) => factor.name === stated?.alone)) return { alone: stated.alone };
  return data.presets.find((task) => task.preset === stated?.preset) ?? null;
}

function taskOfPairs(data, pairs) {
  const weights = data.sliders.map(() => 0);
  for (const pair of pairs) {
    if (!Array.isArray(pair) || !Number.isFinite(pair[1])) return null;
    const at = data.sliders.findIndex((factor) => factor.name === pair[0]);
    if (at < 0) return null;
    weights[at] = pair[1];
  }
  return { weights };
}
