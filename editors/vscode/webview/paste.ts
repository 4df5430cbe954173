// Images and long texts that are pasted become attachments.

import { act, attempt } from "./host";

/** The most that the sidecar takes. */
const imageLimitMiB = 20;
const longLines = 20;
const longCharacters = 3000;

/** Ends when all that was pasted has been attached. */
export let pasting: Promise<unknown> | undefined;

export function onPaste(event: ClipboardEvent): void {
  const images = [...(event.clipboardData?.files ?? [])].filter(({ type }) => type.startsWith("image/"));
  const text = event.clipboardData?.getData("text/plain") ?? "";
  if (images.length > 0) {
    const attached = Promise.allSettled([pasting, ...images.map(attachImage)]);
    pasting = attached;
    void attached.then(() => pasting === attached && (pasting = undefined));
  } else if (text.length > longCharacters || text.trimEnd().split("\n").length > longLines) {
    act("attach", { type: "selection", text });
  } else return;
  event.preventDefault();
}

async function attachImage(image: File): Promise<void> {
  if (image.size > imageLimitMiB * 2 ** 20) {
    return attempt("tell", "warning", `The image was not attached: it is larger than ${imageLimitMiB} MiB.`);
  }
  const reader = new FileReader();
  await new Promise((resolve) => {
    reader.onloadend = resolve;
    reader.readAsDataURL(image);
  });
  await attempt("attach", { type: "image", mimeType: image.type, data: (reader.result as string).split(",")[1] ?? "" });
}
