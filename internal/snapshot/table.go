package snapshot

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

const (
	// rowBytes is the size of a row: a sum, a size, a salt and a stored size.
	rowBytes = sha256.Size + 8 + 4 + 4
	// maxRows bounds the chunks and holes of a snapshot.
	maxRows = 1 << 20
	// maxPart bounds the size of a part.
	maxPart = 1 << 44
)

func appendRow(table []byte, r ref) []byte {
	table = binary.BigEndian.AppendUint64(append(table, r.Sum[:]...), uint64(r.Size))
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(table, r.Salt), r.Stored)
}

func decodeRow(row []byte) ref {
	sum, rest := Sum(row), row[sha256.Size:]
	return ref{Chunk{sum, int64(binary.BigEndian.Uint64(rest))}, binary.BigEndian.Uint32(rest[8:]), binary.BigEndian.Uint32(rest[12:])}
}

// decodeTable gives each part of a sound head its rows.
func decodeTable(parts []Part, table []byte) (map[string][]ref, error) {
	byName := make(map[string][]ref, len(parts))
	for _, p := range parts {
		rows, size := make([]ref, p.Rows), int64(0)
		for i := range rows {
			r := decodeRow(table)
			if r.Size < 1 || r.Size > maxPart-size || r.Size > MaxChunk && !r.Hole() {
				return nil, fmt.Errorf("%w: part %q has a chunk of %d bytes", ErrDamaged, p.Name, r.Size)
			}
			rows[i], size, table = r, size+r.Size, table[rowBytes:]
		}
		if size != p.Size {
			return nil, fmt.Errorf("%w: the chunks of part %q do not add up to its size", ErrDamaged, p.Name)
		}
		byName[p.Name] = rows
	}
	return byName, nil
}

// joinHoles makes one row of each run of holes, and drops empty rows.
func joinHoles(rows []*ref) []ref {
	joined := make([]ref, 0, len(rows))
	for _, r := range rows {
		if last := len(joined) - 1; last >= 0 && r.Hole() && joined[last].Hole() {
			joined[last].Size += r.Size
		} else if r.Size > 0 {
			joined = append(joined, *r)
		}
	}
	return joined
}
