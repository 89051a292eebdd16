// The task in the page's address, as JSON after "#task=". It goes by names, so that a link still
// means the same once the report has been written again with its factors in another order.

const LINK_PREFIX = "#task=";
const LINK_PAUSE = 300; // milliseconds. Browsers ignore a flood of changes to the address
let linkTimer = null;

function linkOf(data, task) {
  let stated = { preset: task.preset };
  if (task.preset === undefined && task.weights) {
    const pairs = data.sliders.map((factor, i) => [factor.name, task.weights[i]]);
    stated = { weights: pairs.filter(([, weight]) => weight) };
  } else if (task.preset === undefined) {
    stated = { alone: task.alone };
  }
  return LINK_PREFIX + encodeURIComponent(JSON.stringify(stated));
}

function writeLink(link) {
  function write() {
    try {
      history.replaceState(null, "", link);
    } catch {
      // A page in a sandboxed frame has no address to change, and works without one.
    }
  }
  if (linkTimer === null) write();
  clearTimeout(linkTimer);
  linkTimer = setTimeout(() => {
    linkTimer = null;
    write();
  }, LINK_PAUSE);
}

function forgetPendingLink() {
  clearTimeout(linkTimer);
  linkTimer = null;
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
