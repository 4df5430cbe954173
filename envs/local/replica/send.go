package replica

import (
	"bufio"
	"cmp"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/pierrec/lz4/v4"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
)

// streamBuffer joins many small files into one write, and bounds a file's header.
const streamBuffer = 128 << 10

// Send implements envs.MirrorSource. Each file is a machine.PushedFile on a line, and then its Size in bytes.
// All of that is in one LZ4 frame, since most links are far slower than LZ4. The answer is a machine.Receipt.
func (*Set) Send(stream envs.Stream, root machine.Path, files []machine.PushedFile, progress func(int64)) func() (machine.Receipt, error) {
	buffered := bufio.NewWriterSize(stream, streamBuffer)
	s := sender{out: lz4.NewWriter(buffered), buffered: buffered, progress: progress}
	_ = s.out.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)) // these are valid, and each file has its hash
	if err := s.sendAll(root, files); err != nil && buffered.Flush() == nil {      // or else the other end has said why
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
	out      *lz4.Writer
	buffered *bufio.Writer // what out writes to
	progress func(int64)
	unsent   []machine.PushException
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
	return cmp.Or(s.out.Close(), s.buffered.Flush())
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
	if sent, err := io.CopyBuffer(s, io.LimitReader(content, file.Size), w.buffer); err != nil || sent < file.Size {
		return cmp.Or(err, machine.ErrConflict)
	}
	return nil
}

func (s *sender) announce(file machine.PushedFile) error {
	header, err := json.Marshal(file)
	if err == nil {
		_, err = s.out.Write(append(header, '\n'))
	}
	return err
}

func (s *sender) Write(data []byte) (int, error) {
	defer s.progress(int64(len(data)))
	return s.out.Write(data)
}
