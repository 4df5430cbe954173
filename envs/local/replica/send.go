package replica

import (
	"bufio"
	"cmp"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
)

// streamBuffer joins many small files into one write, and bounds a file's header.
const streamBuffer = 128 << 10

// Send implements envs.MirrorSource. Each file is a machine.PushedFile on a line, and then its Size in bytes.
// The answer is a machine.Receipt.
func (*Set) Send(stream envs.Stream, root machine.Path, files []machine.PushedFile, hooks envs.SendHooks) func() (machine.Receipt, error) {
	s := sender{out: bufio.NewWriterSize(stream, streamBuffer), SendHooks: hooks}
	if err := s.sendAll(root, files); err != nil && s.out.Flush() == nil { // or else the other end has said why
		stream.Abort(err)
	}
	_ = stream.CloseWrite()
	return func() (receipt machine.Receipt, _ error) {
		defer stream.Close()
		answer, err := io.ReadAll(io.LimitReader(stream, machine.MaxFileSize))
		if err == nil {
			err = json.Unmarshal(answer, &receipt)
		}
		receipt.Exceptions = append(receipt.Exceptions, s.unsent...)
		return receipt, err
	}
}

type sender struct {
	envs.SendHooks
	out    *bufio.Writer
	unsent []machine.PushException
}

func (s *sender) sendAll(root machine.Path, files []machine.PushedFile) error {
	w, err := newWalker(root, false)
	if err != nil {
		return err
	}
	defer w.close()
	for _, file := range files {
		if err := s.send(w, file); err != nil {
			return fmt.Errorf("sending %s: %w", file.Name.In(root), err)
		}
	}
	return s.out.Flush()
}

// send sends the file as it is now, which may be later than what After says.
func (s *sender) send(w *walker, file machine.PushedFile) error {
	if !file.After.Exists() {
		return s.announce(file)
	}
	base, err := w.enter(file.Name, nil)
	var content *openFile
	if err == nil {
		content, err = w.openFile(base)
	}
	if err != nil {
		s.unsent = append(s.unsent, machine.PushException{Name: file.Name, Failure: "it could not be read here: " + err.Error()})
		return nil
	}
	defer content.Close()
	if content.link != file.After.Sum.IsLink() {
		s.unsent = append(s.unsent, machine.PushException{Name: file.Name, Failure: "it was replaced while it was sent"})
		return nil
	}
	file.Size, file.Mode = content.size, content.mode
	if err := s.announce(file); err != nil {
		return err
	}
	sent, size, err := copyHashing(s, io.LimitReader(content, file.Size), content.link, file.Mode, w.buffer)
	switch {
	case err != nil || size < file.Size:
		return cmp.Or(err, machine.ErrConflict)
	case sent != file.After:
		return s.Changed(file.Name, sent)
	default:
		return nil
	}
}

func (s *sender) announce(file machine.PushedFile) error {
	header, err := json.Marshal(file)
	if err == nil {
		_, err = s.out.Write(append(header, '\n'))
	}
	return err
}

func (s *sender) Write(data []byte) (int, error) {
	defer s.Progress(int64(len(data)))
	return s.out.Write(data)
}
