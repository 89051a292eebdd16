// What the reader types: a weight, or the names of factors.

// Its comma could part the thousands as well as the decimals.
function isAmbiguous(text) {
  return /^[-+−]?[1-9]\d{0,2},\d{3}$/.test(text.trim());
}

// A comma may be the decimal mark. Anything but one finite number gives null, and nothing gives 0.
function typedWeight(text) {
  if (isAmbiguous(text)) return null;
  const plain = text.trim().replace("−", "-").replace(",", ".");
  const isNumber = /^([+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)?$/i.test(plain);
  return isNumber && Number.isFinite(Number(plain)) ? Number(plain) : null;
}

// A weight that may have been typed keeps all its digits, and a computed one is rounded.
function weightText(weight) {
  if (Number(weight.toPrecision(10)) === weight) return String(weight);
  return weight.toFixed(2).replace("-0.00", "0.00");
}

function mentions(factor, term) {
  return factor.label.toLowerCase().includes(term.toLowerCase());
}

// The closest match wins: the same spelling, then another case, then a beginning, then any part.
function bestMatch(factors, term) {
  const lower = term.toLowerCase();
  const tests = [
    (spelling) => spelling === term,
    (spelling) => spelling.toLowerCase() === lower,
    (spelling) => spelling.startsWith(term),
    (spelling) => spelling.toLowerCase().startsWith(lower),
    (spelling) => spelling.toLowerCase().includes(lower),
  ];
  for (const test of tests) {
    const match = factors.find((factor) => test(factor.name) || test(factor.label));
    if (match) return match;
  }
  return null;
}

// The terms of a search, the task that they name, and why there is none if so.
function searched(data, text) {
  // A category comes before its levels, whose names begin with its own.
  const categories = data.alone.filter((factor) => factor.isCategory);
  const factors = [...categories, ...data.sliders.slice(0, data.named), ...data.alone];
  const isOneName = factors.some((factor) => mentions(factor, text));
  const terms = isOneName ? [text] : text.split(",").map((term) => term.trim()).filter(Boolean);
  const matches = terms.map((term) => bestMatch(factors, term));
  const apart = matches.find((factor) => data.alone.includes(factor));
  const nothing = { weights: data.sliders.map(() => 0) };

  if (matches.includes(null)) return { terms, task: nothing, remark: "No factor matches that." };
  if (!apart) {
    const weights = data.sliders.map((factor) => Number(matches.includes(factor)));
    return { terms, task: { weights }, remark: "" };
  }
  const reason = apart.isCategory ? "is a category, whose R² pools its levels" : "has no slider";
  return {
    terms,
    task: matches.length === 1 ? { alone: apart.name } : nothing,
    remark: `${apart.label} ${reason}, so this page scores it only alone.`,
  };
}
