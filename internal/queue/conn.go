package queue

import "time"

// Conn is the connection that the parts of a Queue share.
type Conn struct{ nc links }

// Flush waits briefly until the server has seen all that was sent.
func (c *Conn) Flush() {
	if c.Connected() {
		_ = c.nc.FlushTimeout(time.Second)
	}
}

// Close flushes and disconnects.
func (c *Conn) Close() {
	c.Flush()
	c.nc.Close()
}

// Connected reports whether NATS can be reached, as far as is known.
func (c *Conn) Connected() bool { return c.nc.IsConnected() }

// Connections returns a number that rises with each new connection.
func (c *Conn) Connections() uint64 {
	n := uint64(1)
	for nc := range c.nc.all {
		n += nc.Stats().Reconnects
	}
	return n
}

// InProcess reports whether the server is in this process, where silence can
// mean a slow machine but never a partition.
func (c *Conn) InProcess() bool { return c.nc.Opts.InProcessServer != nil }

// DiskProblem says why a server in this process can store nothing for now.
func (c *Conn) DiskProblem() error {
	if local, ok := c.nc.Opts.InProcessServer.(interface{ DiskProblem() error }); ok {
		return local.DiskProblem()
	}
	return nil
}

// stageInMemory makes a stream's next atomic batch cheaper, if the server is in this process.
func (c *Conn) stageInMemory(stream string) {
	if local, ok := c.nc.Opts.InProcessServer.(interface{ StageInMemory(string) }); ok {
		local.StageInMemory(stream)
	}
}

// sliceBytes is the most data that goes in one message. Half the server's limit
// leaves room for headers, and for the base64 in which messages are read back.
func (c *Conn) sliceBytes() int {
	const most = 256 << 10
	if limit := int(c.nc.MaxPayload()); limit > 0 {
		return min(most, limit/2)
	}
	return most
}
