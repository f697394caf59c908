export type Child = Element | string | false | undefined;
/** A false or undefined attribute is omitted. `data-key` identifies an element among its siblings. */
type Attributes = Record<string, string | number | false | undefined>;

/** Characters that are invisible, or that reverse the direction of the text around them. */
const UNPRINTABLE = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;

/** `tag` may carry classes, as in `p.note.quiet`. A string always becomes text, never markup. */
export function html(tag: string, attributes: Attributes = {}, ...children: Child[]): Element {
  return element('http://www.w3.org/1999/xhtml', tag, attributes, children);
}

export function svg(tag: string, attributes: Attributes = {}, ...children: Child[]): Element {
  return element('http://www.w3.org/2000/svg', tag, attributes, children);
}

function element(space: string, tag: string, attributes: Attributes, children: Child[]): Element {
  const [name = '', ...classes] = tag.split('.');
  const made = document.createElementNS(space, name);
  made.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) made.setAttribute(key, String(value));
  }
  for (const child of children) {
    if (child) made.append(typeof child === 'string' ? child.replace(UNPRINTABLE, '�') : child);
  }
  return made;
}

/**
 * Makes `shown` look like `wanted`, and touches only what differs. Focus, selection, typed text
 * and scroll positions belong to nodes, so they last as long as those do.
 */
export function patch(shown: Node, wanted: Node): void {
  if (shown instanceof Element && wanted instanceof Element) {
    for (const name of shown.getAttributeNames()) {
      if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) {
      if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
    }
    patchChildren(shown, wanted);
  } else if (shown.nodeValue !== wanted.nodeValue) {
    shown.nodeValue = wanted.nodeValue;
  }
}

function patchChildren(shown: Element, wanted: Element): void {
  const before = childrenByKey(shown);
  const after = childrenByKey(wanted);
  for (const [key, child] of before) if (!after.has(key)) child.remove();

  // A node that moves loses focus and selection, so the others move around the one in use.
  const selection = getSelection();
  const inUse = selection?.isCollapsed === false ? selection.anchorNode : document.activeElement;
  let next = shown.firstChild;
  for (const [key, child] of after) {
    const kept = before.get(key);
    if (kept) patch(kept, child);
    if (kept && (kept === next || kept.contains(inUse))) next = kept.nextSibling;
    else shown.insertBefore(kept ?? child, next);
  }
}

function childrenByKey(parent: Element): Map<string, ChildNode> {
  const seen = new Map<string, number>();
  const children = new Map<string, ChildNode>();
  for (const child of parent.childNodes) {
    const name =
      child instanceof Element && (child.getAttribute('data-key') ?? child.classList.item(0));
    const kind = `${child.nodeName} ${name || ''}`;
    const count = (seen.get(kind) ?? 0) + 1;
    seen.set(kind, count);
    children.set(`${count} ${kind}`, child);
  }
  return children;
}
