package layer

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// blockBytes is the spacing of the cuts in a large file.
	blockBytes = 1 << 20
	// readers is how many blocks are read and hashed at once.
	readers = 4
)

func (e entry) open() (*os.File, error) {
	fd, err := unix.Openat(e.dir, e.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, e.failed(err)
	}
	return os.NewFile(uintptr(fd), "file"), nil
}

// putLarge puts a file that is large, unless that is all holes.
func (c *cutter) putLarge(e entry) error {
	file, err := e.open()
	if err != nil {
		return err
	}
	defer file.Close()
	for from := int64(0); ; e.sequel = true {
		if e.extents, err = c.findExtents(e, file, from); err != nil {
			return err
		}
		e.apart = total(e.extents) > smallBytes
		if err := c.put(e); err != nil || !e.apart {
			return err
		}
		if err := c.putBlocks(e, file); err != nil || len(e.extents) < mostExtents {
			return err
		}
		from = e.extents[mostExtents-1].end()
	}
}

// blocks cuts by the offsets in the file, so that filling a hole moves no later cut.
type blocks struct{ rest []extent }

func (b *blocks) next() (block []extent) {
	for size := int64(0); len(b.rest) > 0; {
		x := b.rest[0]
		if size >= smallBytes && x.offset/blockBytes != block[len(block)-1].offset/blockBytes {
			break
		}
		x.size = min(x.size, blockBytes-x.offset%blockBytes)
		if b.rest[0] = (extent{x.end(), b.rest[0].size - x.size}); b.rest[0].size == 0 {
			b.rest = b.rest[1:]
		}
		block, size = append(block, x), size+x.size
	}
	return block
}

func (c *cutter) putBlocks(e entry, file *os.File) error {
	facts := keyOf(e.appendFacts(nil))
	statOf := func(block []extent) key { return keyOf(appendExtents(facts[:], block)) }
	cuts := blocks{append([]extent(nil), e.extents...)}
	block := cuts.next()
	for ; block != nil; block = cuts.next() {
		known, err := c.reuse(statOf(block))
		if err != nil {
			return err
		}
		if !known {
			break // and so are the rest, which share the file's ctime
		}
	}
	settled := block != nil && c.settled(e) && unwritten(file)
	var reading []*read
	defer func() {
		for _, r := range reading {
			r.Wait()
		}
	}()
	for n := 0; block != nil || len(reading) > 0; reading = reading[1:] {
		for ; block != nil && len(reading) < readers; block, n = cuts.next(), n+1 {
			r := c.startRead(file, block, n%readers)
			if reading = append(reading, r); settled {
				r.stat = statOf(block)
			}
		}
		r := reading[0]
		if r.Wait(); r.err != nil {
			return e.failed(r.err)
		}
		if err := c.send(keys{r.stat, r.content}, r.data); err != nil {
			return err
		}
	}
	return nil
}

// read is a block that is being read and hashed.
type read struct {
	sync.WaitGroup
	stat, content key
	data          []byte
	err           error
}

func (c *cutter) startRead(file *os.File, block []extent, slot int) *read {
	if c.blocks[slot] == nil {
		c.blocks[slot] = make([]byte, smallBytes+blockBytes+tarBlock)
	}
	r := &read{}
	r.Go(func() {
		r.data, r.err = readExtents(file, block, c.blocks[slot])
		r.content = keyOf(r.data)
	})
	return r
}
