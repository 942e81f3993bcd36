package manifestfile

import (
	"bytes"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// A byte-order mark at the start of a later line is left by joining files.
var lineEnds = strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\n", "\n", "\r", "\n")

// plainText returns data as UTF-8 with LF line ends and no byte-order marks.
// Bytes of other encodings become U+FFFD, which is harmless outside a name.
func plainText(data []byte) string {
	if bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff}) {
		// Windows PowerShell redirects output as UTF-16.
		if decoded, err := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(data); err == nil {
			data = decoded
		}
	}
	text := strings.ToValidUTF8(string(data), "\ufffd")
	// DOS tools end a file with Ctrl-Z.
	return lineEnds.Replace(strings.TrimSuffix(strings.TrimLeft(text, "\ufeff"), "\x1a"))
}
