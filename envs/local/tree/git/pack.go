package git

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1" //nolint:gosec // git's names for objects
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"runtime/debug"
	"sort"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/gitindex"
)

// An ID names a blob. A SHA-1 is padded with zeros.
type ID [sha256.Size]byte

// A Pack is a file of objects. It is mapped into memory, so it can
// still be read after git gc or rm has removed it.
type Pack struct {
	index, data []byte
	idSize      int
}

var errDamaged = errors.New("git's copy of it is damaged")

// The layout of an index of version 2, and the kinds of object that lead to a blob.
const (
	indexMagic = "\xfftOc\x00\x00\x00\x02"
	idsStart   = len(indexMagic) + 256*4

	wholeBlob     = 3
	deltaByOffset = 6
	deltaByID     = 7

	maxDeltaChain = 4095    // git's own limit
	maxObject     = 1 << 29 // git makes no deltas of anything larger
)

// openPack returns nil if there is no usable pack for an index file.
func openPack(indexPath string, idSize int) *Pack {
	p := &Pack{idSize: idSize}
	p.index, p.data = p.mapFile(indexPath), p.mapFile(strings.TrimSuffix(indexPath, ".idx")+".pack")
	if !p.try(func() bool {
		checksum := p.index[len(p.index)-2*idSize:][:idSize]
		return bytes.HasPrefix(p.index, []byte(indexMagic)) && bytes.HasSuffix(p.data, checksum)
	}) {
		return nil
	}
	return p
}

func (p *Pack) mapFile(path string) []byte {
	file, size := openRegular(path)
	if file == nil {
		return nil
	}
	defer file.Close()
	data, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil
	}
	runtime.AddCleanup(p, func(data []byte) { _ = unix.Munmap(data) }, data)
	return data
}

// try fails if read runs off the end of a pack, which may be malformed or cut short at any time.
func (p *Pack) try(read func() bool) bool {
	defer runtime.KeepAlive(p)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	return read()
}

// Name returns the ID that data has, or would have, in p.
func (p *Pack) Name(data []byte) ID { return nameOf(data, p.idSize) }

func nameOf(data []byte, idSize int) (id ID) {
	digest := sha1.New() //nolint:gosec // as above
	if idSize == sha256.Size {
		digest = sha256.New()
	}
	digest.Write([]byte("blob " + strconv.Itoa(len(data)) + "\x00"))
	digest.Write(data)
	digest.Sum(id[:0])
	return id
}

func (p *Pack) has(id ID) bool {
	return p.try(func() bool {
		_, found := p.position(id[:p.idSize])
		return found
	})
}

// Read returns a blob, having checked it against its ID.
func (p *Pack) Read(id ID) (data []byte, err error) {
	if !p.try(func() bool {
		data, err = p.object(p.offset(id[:p.idSize]), maxDeltaChain)
		return err == nil && p.Name(data) == id
	}) {
		return nil, errDamaged
	}
	return data, nil
}

func (p *Pack) word(at int) int { return int(binary.BigEndian.Uint32(p.index[at:])) }

// countBelow returns how many IDs start with a byte less than first.
func (p *Pack) countBelow(first int) int {
	if first == 0 {
		return 0
	}
	return p.word(len(indexMagic) + 4*(first-1))
}

func (p *Pack) position(id []byte) (int, bool) {
	low, high := p.countBelow(int(id[0])), p.countBelow(int(id[0])+1)
	i, found := sort.Find(high-low, func(i int) int {
		return bytes.Compare(id, p.index[idsStart+(low+i)*p.idSize:][:p.idSize])
	})
	return low + i, found
}

func (p *Pack) offset(id []byte) int {
	const large = 1 << 31
	i, _ := p.position(id)
	count := p.countBelow(256)
	offsets := idsStart + count*(p.idSize+4)
	offset := p.word(offsets + 4*i)
	if offset >= large {
		return int(binary.BigEndian.Uint64(p.index[offsets+4*count+8*(offset-large):]))
	}
	return offset
}

func (p *Pack) object(offset, deltasLeft int) ([]byte, error) {
	rest := p.data[offset:]
	kind := rest[0] >> 4 & 7
	_, sizeBytes := binary.Uvarint(rest)
	rest = rest[sizeBytes:]
	switch {
	case kind == wholeBlob:
		return inflate(rest)
	case kind == deltaByOffset && deltasLeft > 0:
		var distance int
		distance, rest = gitindex.CutOffset(rest)
		offset -= distance
	case kind == deltaByID && deltasLeft > 0:
		offset, rest = p.offset(rest[:p.idSize]), rest[p.idSize:]
	default:
		return nil, errDamaged
	}
	base, err := p.object(offset, deltasLeft-1)
	if err != nil {
		return nil, err
	}
	delta, err := inflate(rest)
	if err != nil {
		return nil, err
	}
	return applyDelta(base, delta), nil
}

func inflate(data []byte) ([]byte, error) {
	reader, err := zlib.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, maxObject))
}

func applyDelta(base, delta []byte) (result []byte) {
	for range 2 { // the sizes of the base and of the result
		_, n := binary.Uvarint(delta)
		delta = delta[n:]
	}
	for len(delta) > 0 && len(result) < maxObject {
		op := delta[0]
		delta = delta[1:]
		if op < 0x80 {
			result, delta = append(result, delta[:op]...), delta[op:]
			continue
		}
		var fields [8]byte // op says which bytes of an offset and a length follow
		for bit := range 7 {
			if op>>bit&1 != 0 {
				fields[bit], delta = delta[0], delta[1:]
			}
		}
		start, length := binary.LittleEndian.Uint32(fields[:]), binary.LittleEndian.Uint32(fields[4:])
		if length == 0 {
			length = 1 << 16
		}
		result = append(result, base[start:][:length]...)
	}
	return result
}
