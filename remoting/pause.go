package remoting

import (
	"net"
	"os"
	"syscall"
)

// gnet cannot pause reading. So a paused connection leaves its loop's poller, keeps its socket through
// a second descriptor, and joins the poller again to resume. Its handler notices none of that.

// pause stops reading. It reports false if it cannot, as gnet would lose what it has yet to write.
func (c *Conn) pause() bool {
	if c.Unsent() > 0 {
		return false
	}
	fd, err := c.gc.Dup()
	if err != nil {
		return false
	}
	file := os.NewFile(uintptr(fd), "paused connection")
	socket, err := net.FileConn(file)
	_ = file.Close() // FileConn has made its own copy
	if err != nil {
		return false
	}
	if socket.RemoteAddr() == nil { // the peer has reset it
		_ = socket.Close()
		return false
	}
	c.gc.SetContext(nil) // so that this close is not taken for the connection's end
	_ = c.loop.Close(c.gc)
	c.gc = nil
	c.paused = socket
	return true
}

// writeOffLoop writes for a connection that is paused or resuming, and keeps what the socket does not take.
func (c *Conn) writeOffLoop(b []byte) {
	if socket, ok := c.paused.(syscall.Conn); ok && len(c.pending) == 0 {
		b = b[writeWithoutWaiting(socket, b):]
	}
	c.pending = append(c.pending, b...)
}

// writeWithoutWaiting returns how much the socket took. A failure shows once reading resumes.
func writeWithoutWaiting(socket syscall.Conn, b []byte) (n int) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Write(func(fd uintptr) bool {
		n, _ = syscall.Write(int(fd), b)
		return true
	})
	return max(n, 0)
}

// resume takes the room for the frame at once. Reading goes on a moment later, in rejoin.
func (c *Conn) resume() {
	socket := c.paused
	started := c.engine.spawn(func() {
		if err := c.enrol(c.loop, socket); err != nil {
			c.Post(func() { c.Close(err) })
		}
	})
	if started { // otherwise the engine is about to close it
		c.paused = nil
		c.account()
	}
}

// rejoin follows resume, on the loop, once the connection is in the poller again.
func (c *Conn) rejoin() {
	pending := c.pending
	c.pending = nil
	c.written -= int64(len(pending))
	c.progressed = true // the wait does not count against the frame's time
	c.Write(pending)
}
