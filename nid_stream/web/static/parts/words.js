// Compare a text with a search, without case or accents.

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/** A word counts anywhere in the text, since some scripts have no spaces. */
function hasWords(text, query) {
  const plain = folded(text);
  return folded(query).split(/[^\p{L}\p{N}]+/u).every((word) => plain.includes(word));
}
