// File names and metadata are untrusted: they reach the page only through textContent.

const MAX_THUMBNAIL_REQUESTS = 4;
const ZOOM_STEP = Math.SQRT2;
const MAX_ZOOM = 16;

const getElement = (id) => document.getElementById(id);
const [grid, viewer, viewport, image] = ["grid", "viewer", "viewport", "image"].map(getElement);
const { title, names } = await (await fetch("files")).json();

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// The grid. Only visible thumbnails are requested, so scrolling leaves no backlog on the server.

const pendingIndices = new Set();
let activeRequestCount = 0;

const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) pendingIndices.add(Number(target.value));
    else pendingIndices.delete(Number(target.value));
  }
  requestThumbnails();
});

function requestThumbnails() {
  while (!viewer.open && pendingIndices.size && activeRequestCount < MAX_THUMBNAIL_REQUESTS) {
    const index = Math.min(...pendingIndices);
    const thumbnail = cells[index].firstChild;
    pendingIndices.delete(index);
    observer.unobserve(cells[index]);
    activeRequestCount += 1;
    thumbnail.onload = thumbnail.onerror = (event) => {
      cells[index].classList.toggle("failed", event.type === "error");
      activeRequestCount -= 1;
      requestThumbnails();
    };
    thumbnail.src = `files/${index}/thumbnail`;
  }
}

const cells = names.map((name, index) => {
  const cell = createElement(
    "button",
    { className: "cell", title: name, value: index, onclick: () => showFile(index) },
    createElement("img", { alt: "" }),
    createElement("span", { textContent: name }),
  );
  grid.append(cell);
  observer.observe(cell);
  return cell;
});

function getGridActions() {
  const columnCount = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const index = cells.indexOf(document.activeElement);
  const moveFocus = (offset) => () => cells[index < 0 ? 0 : index + offset]?.focus();
  return {
    ArrowLeft: moveFocus(-1),
    ArrowRight: moveFocus(1),
    ArrowUp: moveFocus(-columnCount),
    ArrowDown: moveFocus(columnCount),
    Home: () => cells[0].focus(),
    End: () => cells.at(-1).focus(),
  };
}

// The viewer.

let currentIndex = 0;
let imageSize = null;
let zoom = null; // Device pixels per image pixel, or null to fit the viewport.
let isLoading = false;
let navigationCount = 0; // Identifies responses for a file that is no longer shown.

function showFile(index) {
  if (index < 0 || index >= names.length) return;
  currentIndex = index;
  navigationCount += 1;
  getElement("file-name").textContent = names[index];
  getElement("file-index").textContent = `${index + 1} of ${names.length}`;
  getElement("previous").disabled = index === 0;
  getElement("next").disabled = index === names.length - 1;
  getElement("download-png").href = `files/${index}/download.png`;
  getElement("download-jpeg").href = `files/${index}/download.jpg`;
  getElement("metadata").replaceChildren();
  image.hidden = getElement("error").hidden = true;
  imageSize = zoom = null;
  if (!viewer.open) viewer.showModal();
  loadCurrentFile();
}

// One file loads at a time, so holding an arrow key does not queue a full decode of each file.
async function loadCurrentFile() {
  if (isLoading) return;
  viewport.ariaBusy = isLoading = true;
  const [index, initialCount] = [currentIndex, navigationCount];
  const isStale = () => navigationCount !== initialCount;
  try {
    const response = await fetch(`files/${index}/metadata`);
    if (!response.ok) throw new Error(await response.text());
    const { width, height, rows } = await response.json();
    for (const variant of ["thumbnail", "image"]) {
      if (isStale()) break;
      await loadImage(`files/${index}/${variant}`);
      if (isStale()) break;
      image.hidden = false;
      imageSize = { width, height };
      showMetadata(rows);
      setZoom(zoom);
    }
  } catch (error) {
    if (!isStale()) {
      image.hidden = true;
      Object.assign(getElement("error"), { textContent: error.message, hidden: false });
    }
  }
  viewport.ariaBusy = isLoading = false;
  if (isStale()) loadCurrentFile();
}

async function loadImage(url) {
  const event = await new Promise((resolve) => {
    image.onload = image.onerror = resolve;
    image.src = url;
  });
  if (event.type === "load") return;
  const response = await fetch(url);
  throw new Error(response.ok ? "The browser cannot display this image." : await response.text());
}

function showMetadata(rows) {
  getElement("metadata").replaceChildren(
    ...rows.flatMap(([label, value]) => [
      createElement("dt", { textContent: label }),
      createElement("dd", { textContent: value }),
    ]),
  );
}

function computeFitZoom() {
  const { width, height } = viewport.getBoundingClientRect();
  const scale = Math.min(width / imageSize.width, height / imageSize.height);
  return Math.min(1, scale) * devicePixelRatio;
}

// Keeps the image point under `anchor` (client coordinates; default: the center) in place.
function setZoom(requestedZoom, anchor) {
  if (!imageSize) return;
  const bounds = viewport.getBoundingClientRect();
  const { x, y } = anchor ?? { x: bounds.x + bounds.width / 2, y: bounds.y + bounds.height / 2 };
  const before = image.getBoundingClientRect();
  const fitZoom = computeFitZoom();
  zoom = requestedZoom && Math.min(MAX_ZOOM, Math.max(Math.min(1, fitZoom), requestedZoom));
  const scale = (zoom ?? fitZoom) / devicePixelRatio;
  image.style.width = `${Math.max(1, Math.floor(imageSize.width * scale))}px`;
  image.style.height = `${Math.max(1, Math.floor(imageSize.height * scale))}px`;
  image.classList.toggle("magnified", scale >= 2);
  const after = image.getBoundingClientRect();
  viewport.scrollBy(
    after.x + ((x - before.x) / before.width) * after.width - x,
    after.y + ((y - before.y) / before.height) * after.height - y,
  );
  getElement("zoom-toggle").textContent = zoom ? `${Math.round(100 * zoom)}%` : "Fit";
}

function multiplyZoom(factor, anchor) {
  if (imageSize) setZoom((zoom ?? computeFitZoom()) * factor, anchor);
}

const viewerActions = {
  ArrowLeft: () => showFile(currentIndex - 1),
  ArrowRight: () => showFile(currentIndex + 1),
  Home: () => showFile(0),
  End: () => showFile(names.length - 1),
  "+": () => multiplyZoom(ZOOM_STEP),
  "=": () => multiplyZoom(ZOOM_STEP),
  "-": () => multiplyZoom(1 / ZOOM_STEP),
  0: () => setZoom(null),
  1: () => setZoom(1),
  i: () => getElement("metadata").toggleAttribute("hidden"),
};

getElement("previous").onclick = viewerActions.ArrowLeft;
getElement("next").onclick = viewerActions.ArrowRight;
getElement("zoom-in").onclick = viewerActions["+"];
getElement("zoom-out").onclick = viewerActions["-"];
getElement("zoom-toggle").onclick = () => setZoom(zoom ? null : 1);
getElement("metadata-toggle").onclick = viewerActions.i;
getElement("close").onclick = () => viewer.close();
image.ondblclick = (event) => setZoom(zoom ? null : 1, event);
image.onpointermove = (event) => {
  if (event.buttons === 1) viewport.scrollBy(-event.movementX, -event.movementY);
};
viewport.onwheel = (event) => {
  event.preventDefault();
  multiplyZoom(ZOOM_STEP ** Math.max(-1, Math.min(1, -event.deltaY / 100)), event);
};
new ResizeObserver(() => setZoom(zoom)).observe(viewport, { box: "border-box" });
viewer.onclose = () => {
  cells[currentIndex].focus();
  requestThumbnails();
};
document.onkeydown = (event) => {
  const action = (viewer.open ? viewerActions : getGridActions())[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};

document.title = getElement("title").textContent = title;
getElement("file-count").textContent = names.length === 1 ? "1 file" : `${names.length} files`;
if (names.length === 1) showFile(0);
