package rollout

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/durable"
)

// An image is in an item, in the history and perhaps in checkpoints. All of
// them refer to one file, named by its digest.
const (
	blobPrefix = "sha256:"
	minBlob    = 1 << 10
)

// blobsIn encodes large byte strings as references to files in dir.
func blobsIn(dir string) *json.Marshalers {
	return json.MarshalToFunc(func(enc *jsontext.Encoder, data []byte) error {
		if len(data) >= minBlob {
			sum := sha256.Sum256(data)
			if name := hex.EncodeToString(sum[:]); saveBlob(filepath.Join(dir, blobsFolder, name), data) == nil {
				return enc.WriteToken(jsontext.String(blobPrefix + name))
			}
		}
		// In the record itself, it waits with the record for a disk that has room.
		return enc.WriteToken(jsontext.String(base64.StdEncoding.EncodeToString(data)))
	})
}

func saveBlob(path string, data []byte) error {
	if info, err := os.Stat(path); err == nil && info.Size() == int64(len(data)) {
		return nil
	}
	return durable.WriteFile(path, data)
}

// loadingBlobs decodes what blobsIn encoded, and adds the size of each
// file to loaded. A file that is missing or damaged becomes no bytes.
func loadingBlobs(dir string, loaded *int64) json.Options {
	return json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, data *[]byte) (err error) {
		var text string
		if err := json.UnmarshalDecode(dec, &text); err != nil {
			return err
		}
		name, ok := strings.CutPrefix(text, blobPrefix)
		if !ok {
			*data, err = base64.StdEncoding.DecodeString(text)
			return err
		}
		content, _ := os.ReadFile(filepath.Join(dir, blobsFolder, filepath.Base(name)))
		if sum := sha256.Sum256(content); hex.EncodeToString(sum[:]) == name {
			*data = content
			*loaded += int64(len(content))
		}
		return nil
	}))
}
