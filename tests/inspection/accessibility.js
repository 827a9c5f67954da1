// What the open page or dialog lacks of WCAG 2.2 AA, as far as styles and geometry can tell.
(() => {
  const scope = document.querySelector("dialog[open]") ?? document.body;
  const nodes = [...scope.querySelectorAll("*")].filter((node) => node.checkVisibility());
  const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
  function luminance(colour) {
    const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = channels(colour).map((level) => linear(level / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  }
  function behind(node) {
    const colour = getComputedStyle(node).backgroundColor;
    return channels(colour)[3] === 0 ? behind(node.parentNode) : colour;
  }
  const contrast = (one, two) => Math.exp(Math.abs(Math.log(luminance(one) / luminance(two))));
  const faults = [];
  for (const node of nodes) {
    const style = getComputedStyle(node);
    const { left, right, height } = node.getBoundingClientRect();
    const hasText = [...node.childNodes].some((child) => child.data?.trim());
    const isField = node.matches("#search, select");
    const checks = {
      contrast: (hasText || isField) && contrast(style.color, behind(node)) < 4.5,
      border: isField && contrast(style.borderTopColor, behind(node)) < 3,
      reflow: height && !node.closest(".picture") && (left < 0 || right > innerWidth),
      clipped: hasText && node.clientWidth && node.scrollWidth > node.clientWidth + 1,
      target: node.matches("button, select, label") && height < 24,
      alt: node.matches("img:not([alt])"),
    };
    for (const [name, fails] of Object.entries(checks)) {
      if (fails) faults.push(`${name}: ${node.outerHTML.slice(0, 80)}`);
    }
  }
  return faults;
})();
