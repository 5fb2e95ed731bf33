package remoting

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// SocketPair returns the two ends of a connection within the process. Unlike those of
// [net.Pipe] they are sockets, so an event loop can take one.
func SocketPair() (net.Conn, net.Conn, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	var ends [2]net.Conn
	var errs [2]error
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket pair")
		ends[i], errs[i] = net.FileConn(file)
		_ = file.Close() // FileConn has made its own copy
	}
	if err := errors.Join(errs[:]...); err != nil {
		for _, end := range ends {
			if end != nil {
				_ = end.Close()
			}
		}
		return nil, nil, err
	}
	return ends[0], ends[1], nil
}
