package patch

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// An Encoding is how a file stores its text. The zero value leaves bytes as they are,
// which serves for UTF-8 and for the legacy encodings, whose files are edited as bytes.
type Encoding struct {
	utf16 bool
	order unicode.Endianness
}

// IsUTF16 reports whether e changes any bytes.
func (e Encoding) IsUTF16() bool { return e.utf16 }

// Decode turns UTF-16 with a byte order mark into UTF-8 with one. It returns any other data as it
// is, and that includes damaged UTF-16, so that Encode always gives back the very same bytes.
func Decode(data []byte) ([]byte, Encoding) {
	e, marked := markedEncoding(data)
	if !marked {
		return data, Encoding{}
	}
	text, err := unicode.UTF16(e.order, unicode.IgnoreBOM).NewDecoder().Bytes(data)
	if err != nil || !bytes.Equal(e.Encode(text), data) {
		return data, Encoding{}
	}
	return text, e
}

func markedEncoding(data []byte) (_ Encoding, marked bool) {
	if bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return Encoding{true, unicode.BigEndian}, true
	}
	return Encoding{true, unicode.LittleEndian}, bytes.HasPrefix(data, []byte("\xff\xfe"))
}

// Encode returns text as it is stored. UTF-16 gets its mark even if text has lost it.
func (e Encoding) Encode(text []byte) []byte {
	if !e.utf16 || len(text) == 0 {
		return text
	}
	text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	data, _ := unicode.UTF16(e.order, unicode.IgnoreBOM).NewEncoder().Bytes(append([]byte(byteOrderMark), text...)) // every character has a form in UTF-16
	return data
}

// decodeAll decodes versions of one file in place, if they have one encoding. An empty version has any.
func decodeAll(versions ...*[]byte) (shared Encoding, ok bool) {
	texts, first := make([][]byte, len(versions)), true
	for i, data := range versions {
		if len(*data) == 0 {
			continue
		}
		text, e := Decode(*data)
		if !first && e != shared {
			return Encoding{}, false
		}
		texts[i], shared, first = text, e, false
	}
	for i, data := range versions {
		*data = texts[i]
	}
	return shared, true
}

// Binary reports whether versions of a file have no lines that could be shown and
// compared: one of them is not text, or they differ in encoding.
func Binary(versions ...[]byte) bool {
	texts := make([]*[]byte, len(versions))
	for i, data := range versions {
		texts[i] = &data
	}
	_, ok := decodeAll(texts...)
	for _, text := range texts {
		ok = ok && checkEncoding(*text) == nil
	}
	return !ok
}

// checkEncoding reports why what Decode has returned is not text.
func checkEncoding(text []byte) error {
	if _, marked := markedEncoding(text); marked {
		return errors.New("it starts as UTF-16 does, but is not valid UTF-16; use a command")
	}
	if bytes.IndexByte(text, 0) >= 0 && !nulsAreStray(text) {
		return errors.New("it has NUL bytes, so it is a binary file, or text in UTF-32 or in UTF-16 without a byte order mark; use a command")
	}
	return nil
}

// nulsAreStray tells UTF-8 that has a few NULs in it from binary data, by its share of control characters.
func nulsAreStray(text []byte) bool {
	const bytesPerControl = 32
	controls := 0
	for i, b := range text {
		// PowerShell appends UTF-16 to files in UTF-8. No secret would be recognised in that part.
		if b == 0 && i >= 2 && text[i-2] == 0 && text[i-1] != 0 {
			return false
		}
		if b < ' ' && (b < '\t' || b > '\r') && b != '\x1b' {
			controls++
		}
	}
	return controls <= 1+len(text)/bytesPerControl && utf8.Valid(text)
}
