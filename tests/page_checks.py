"""What every page must pass in a browser, measured on what is drawn."""

LEAST_CONTRAST = 4.5  # WCAG 2, level AA

# Each piece of text with its contrast. A canvas lays the backgrounds behind it over each other.
_CONTRASTS = """() => {
  const brush = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (const colour of colours) { brush.fillStyle = colour; brush.fillRect(0, 0, 1, 1); }
    const [red, green, blue] = [...brush.getImageData(0, 0, 1, 1).data].map((byte) => (
      byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4
    ));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const hasText = (element) => (
    [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim())
  );
  const shown = [...document.querySelectorAll("main *")].filter((one) => one.checkVisibility());
  return shown.filter(hasText).map((element) => {
    const behind = [];
    for (let up = element; up; up = up.parentElement) {
      behind.unshift(getComputedStyle(up).backgroundColor);
    }
    const both = [luminance(behind), luminance([...behind, getComputedStyle(element).color])];
    return [element.textContent, (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05)];
  });
}"""

# Every box that scrolls, whatever its class, with the hint that stands just above it.
_BOXES = """() => [...document.querySelectorAll("main *:not(input)")]
  .filter((box) => box.checkVisibility() && getComputedStyle(box).overflowY === "auto")
  .map((box) => {
    const hint = box.parentElement.previousElementSibling;
    return {
      wide: box.scrollWidth > box.clientWidth + 1,
      tall: box.scrollHeight > box.clientHeight + 1,
      hint: hint?.matches(".more") && hint.checkVisibility() ? hint.textContent : "",
    };
  })"""

# Cells so narrow that their text runs down them, a few letters to a line.
_SQUEEZED = """() => [...document.querySelectorAll("th, td")].filter((cell) => {
  const range = new Range();
  range.selectNodeContents(cell);
  const nLines = new Set([...range.getClientRects()].map((line) => Math.round(line.top))).size;
  return nLines > 3 && cell.textContent.length < 4 * nLines;
}).map((cell) => cell.textContent)"""


def faint_text(page):
    return [found for found in page.evaluate(_CONTRASTS) if found[1] < LEAST_CONTRAST]


def assert_hides_nothing(page):
    """With every fold open, it fits, each box says whether it has more, and all text is legible."""
    page.evaluate("document.querySelectorAll('details').forEach(fold => { fold.open = true; })")
    after_drawing(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.locator("table").count() == page.locator(".scroll > table").count()
    assert page.evaluate(_SQUEEZED) == []
    for box in page.evaluate(_BOXES):
        assert ("→" in box["hint"], "↓" in box["hint"]) == (box["wide"], box["tall"]), box
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        assert faint_text(page) == [], theme


def after_drawing(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def readouts(page, kind="r2"):
    return [float(text) for text in page.locator(f"output.{kind}").all_inner_texts()]


def columns(page, section):
    """The cells of a section's first table, by heading."""
    header, *rows = page.locator(f"{section} table").first.evaluate(
        "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))"
    )
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))
