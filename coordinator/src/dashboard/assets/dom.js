// Builds elements, and brings the page up to date with them. A string is always text, never markup.

/** `h("a.tab.current", {href}, ...children)`. The attributes may be left out, and a falsy child is skipped. */
export const h = (name, ...rest) => build("http://www.w3.org/1999/xhtml", name, rest);
export const svg = (name, ...rest) => build("http://www.w3.org/2000/svg", name, rest);

function build(namespace, name, rest) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElementNS(namespace, tag);
  element.classList.add(...classes.filter(Boolean));
  const { style = {}, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (value != null && value !== false) element.setAttribute(key, value);
  }
  // The content security policy forbids the `style` attribute, but not the property.
  for (const [key, value] of Object.entries(style)) element.style.setProperty(key, value);
  element.append(...rest.flat(Infinity).filter(Boolean));
  return element;
}

/** Makes `shown` like `wanted`. What is the same is left alone, so focus, selection and scrolling survive a refresh. */
export function patch(shown, wanted) {
  if (shown.nodeName !== wanted.nodeName) return shown.replaceWith(wanted);
  if (shown.isEqualNode(wanted)) return;
  if (shown.nodeType === Node.TEXT_NODE) return void (shown.data = wanted.data);
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (name === "style") shown.style.cssText = value;
    else if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const [old, fresh] = [[...shown.childNodes], [...wanted.childNodes]];
  fresh.forEach((child, index) => (old[index] ? patch(old[index], child) : shown.append(child)));
  old.slice(fresh.length).forEach((child) => child.remove());
}
