package layer

import (
	"bytes"
	"context"
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

const (
	// smallBytes is the most content that shares a piece with other files.
	smallBytes = 256 << 10
	// A group of entries has groupBytes on average, and ends at mostGroupBytes whatever their paths.
	groupBytes, mostGroupBytes = 128 << 10, 2 << 20
	// headerBytes is what a short name and a time take.
	headerBytes = 3 * tarBlock
)

// cutter cuts entries into pieces, and reads only those that the sink lacks.
type cutter struct {
	ctx context.Context
	to  sink
	owners
	// timed is set if a change to a file shows in its ctime. On tmpfs, one through mmap does not.
	timed bool
	began unix.Timespec
	// scanned is the length of the files whose holes had to be read.
	scanned int64

	// group is the entries of the next piece, and folders those that stay open for them.
	group   []entry
	weight  int64
	folders []*os.File

	out            bytes.Buffer
	facts, scratch []byte
	blocks         [readers][]byte
}

func newCutter(ctx context.Context, s Source, to sink) (*cutter, error) {
	c := &cutter{ctx: ctx, to: to, owners: owners(s.Volume), scratch: make([]byte, xattrBytes)}
	var system unix.Statfs_t
	if err := unix.Fstatfs(int(s.Dir.Fd()), &system); err != nil {
		return nil, os.NewSyscallError("statfs", err)
	}
	c.timed = system.Type == unix.EXT4_SUPER_MAGIC
	return c, unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &c.began)
}

// put ends the group by the entry's own path and size, so that no other entry can move that cut.
func (c *cutter) put(e entry) error {
	weight := headerBytes + int64(len(e.path)+len(e.link))
	if e.hasContent() && e.stat.Size <= smallBytes {
		weight += e.stat.Size
	} else if !e.apart {
		weight += total(e.extents)
	}
	c.group, c.weight = append(c.group, e), c.weight+weight
	lot := keyOf([]byte(e.path))
	if e.apart || c.weight >= mostGroupBytes || int64(binary.LittleEndian.Uint32(lot[:])%groupBytes) < weight {
		return c.flush()
	}
	return nil
}

func (c *cutter) flush() error {
	group := c.group
	c.group, c.weight = c.group[:0], 0
	defer c.closeFolders()
	if err := c.ctx.Err(); err != nil || len(group) == 0 {
		return err
	}
	c.facts = c.facts[:0]
	for _, e := range group {
		c.facts = e.appendFacts(c.facts)
	}
	stat := keyOf(c.facts)
	if known, err := c.reuse(stat); known || err != nil {
		return err
	}
	c.out.Reset()
	for _, e := range group {
		settled, err := c.render(e)
		if err != nil {
			return err
		}
		if !settled {
			stat = key{}
		}
		for c.out.Len() > snapshot.MaxChunk { // attributes can be of any size
			part := c.out.Next(snapshot.MaxChunk)
			if err := c.send(keys{Content: keyOf(part)}, part); err != nil {
				return err
			}
			stat = key{}
		}
	}
	return c.send(keys{stat, keyOf(c.out.Bytes())}, c.out.Bytes())
}

func (c *cutter) reuse(stat key) (bool, error) {
	if !c.timed {
		return false, nil
	}
	return c.to.reuse(keys{Stat: stat})
}

func (c *cutter) send(k keys, data []byte) error {
	if known, err := c.to.reuse(k); known || err != nil {
		return err
	}
	return c.to.add(k, data)
}

func (c *cutter) closeLater(folder *os.File) { c.folders = append(c.folders, folder) }

func (c *cutter) closeFolders() {
	for _, folder := range c.folders {
		_ = folder.Close()
	}
	c.folders = c.folders[:0]
}

// appendFacts appends all that the entry's bytes depend on, if it was settled when they were read.
func (e entry) appendFacts(facts []byte) []byte {
	facts = append(append(append(append(facts, e.path...), 0), e.link...), 0)
	for _, n := range [...]int64{int64(e.stat.Ino), e.stat.Ctim.Nano(), e.stat.Size, int64(len(e.extents))} {
		facts = binary.LittleEndian.AppendUint64(facts, uint64(n))
	}
	return appendExtents(facts, e.extents)
}

// settled reports whether the next change to an entry must give it another ctime.
// That is not so within one tick of the clock.
func (c *cutter) settled(e entry) bool { return c.timed && e.stat.Ctim.Nano() < c.began.Nano() }

// unwritten reports whether nobody has a file open for writing or mapped for it. A
// page that is already dirty can be written through a mapping with no change of ctime.
func unwritten(file *os.File) bool {
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return false
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	return err == nil
}
