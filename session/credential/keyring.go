package credential

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/zalando/go-keyring"
)

const (
	keyringService = "agent-sidecar"
	// keyringWait leaves the user time to unlock it.
	keyringWait = time.Minute
)

// sealingKeys are those that this process has had from the keyring.
type sealingKeys struct {
	asking sync.Mutex // is held while the keyring is asked, so that the user sees one prompt
	known  sync.Map   // of cipher.AEAD, by name
}

func (k *sealingKeys) has(name string) bool {
	_, known := k.known.Load(name)
	return known
}

func (k *sealingKeys) get(name string) (cipher.AEAD, error) {
	k.asking.Lock()
	defer k.asking.Unlock()
	if known, ok := k.known.Load(name); ok {
		return known.(cipher.AEAD), nil
	}
	text, err := askKeyring(func() (string, error) { return keyring.Get(keyringService, name) })
	if err != nil {
		return nil, err
	}
	key, _ := hex.DecodeString(text) // a damaged one has the wrong length
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	sealer, err := cipher.NewGCMWithRandomNonce(block)
	if err == nil {
		k.known.Store(name, sealer)
	}
	return sealer, err
}

// provide returns the name of a key to seal with: that of the latest sealed entry, or a new one.
func (k *sealingKeys) provide(entries []entry) (string, error) {
	for _, e := range slices.Backward(entries) {
		if e.KeyName == "" {
			continue
		}
		if _, err := k.get(e.KeyName); err == nil {
			return e.KeyName, nil
		} else if !errors.Is(err, keyring.ErrNotFound) {
			return "", err
		}
		break
	}
	name, key := "credentials-"+rand.Text()[:10], make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	_, err := askKeyring(func() (string, error) { return "", keyring.Set(keyringService, name, hex.EncodeToString(key)) })
	if err == nil {
		_, err = k.get(name) // nothing is sealed with a key that does not come back
	}
	if err != nil {
		return "", err
	}
	return name, nil
}

// dropUnused takes the keys out of the keyring that only former entries had. One that stays behind opens nothing.
func (k *sealingKeys) dropUnused(before, after []entry) {
	seen := map[string]bool{"": true}
	for _, e := range after {
		seen[e.KeyName] = true
	}
	for _, e := range before {
		if !seen[e.KeyName] {
			seen[e.KeyName] = true
			_, _ = askKeyring(func() (string, error) { return "", keyring.Delete(keyringService, e.KeyName) })
		}
	}
}

// seal leaves c readable if there is no keyName.
func (k *sealingKeys) seal(id ID, c Credential, keyName string) (entry, error) {
	if keyName == "" {
		return entry{ID: id, Plain: c}, nil
	}
	sealer, err := k.get(keyName)
	if err != nil {
		return entry{}, err
	}
	data, err := json.Marshal(c)
	return entry{ID: id, KeyName: keyName, Sealed: sealer.Seal(nil, nil, data, id.binding())}, err
}

func (k *sealingKeys) open(e entry) (c Credential, _ error) {
	if e.KeyName == "" {
		return e.Plain, nil
	}
	sealer, err := k.get(e.KeyName)
	if err != nil {
		return c, fmt.Errorf("what is stored for %s needs the system's keyring, but %w", e.Name, err)
	}
	data, err := sealer.Open(nil, nil, e.Sealed, e.binding())
	if err != nil || json.Unmarshal(data, &c) != nil {
		return Credential{}, fmt.Errorf("what is stored for %s is damaged", e.Name)
	}
	return c, nil
}

// binding keeps a sealed secret from opening under another address.
func (id ID) binding() []byte {
	return []byte(string(id.Kind) + "\x00" + id.Name + "\x00" + id.Address)
}

// askKeyring bounds a call of the library, which takes no context.
func askKeyring(call func() (string, error)) (string, error) {
	if runtime.GOOS == "linux" && !hasSessionBus() {
		return "", errors.New("this session has no keyring")
	}
	var answer string
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return "", fmt.Errorf("the keyring said: %w", err)
		}
		return answer, nil
	case <-time.After(keyringWait):
		return "", errors.New("the keyring did not answer within a minute")
	}
}

// hasSessionBus is asked first because without one the library would start a bus, by a program from PATH.
func hasSessionBus() bool {
	if address := os.Getenv("DBUS_SESSION_BUS_ADDRESS"); address != "" {
		return address != "autolaunch:"
	}
	_, err := os.Stat(fmt.Sprintf("/run/user/%d/bus", os.Getuid()))
	return err == nil
}
