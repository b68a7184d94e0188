//go:build !race

package client

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// quickReads returns c with a cheaper Read. An ordinary one tells the runtime that it may block, which
// wakes the runtime's monitor thread for nearly every token. A socket of package net never blocks.
// The race detector needs the ordinary Read, to see the order of writes and reads.
func quickReads(c net.Conn) net.Conn {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return c
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return c
	}
	q := &quickConn{Conn: c, raw: raw}
	q.try = q.tryRead
	return q
}

type quickConn struct {
	net.Conn
	raw syscall.RawConn
	try func(fd uintptr) bool // bound once, so that a read allocates nothing

	mu    sync.Mutex
	buf   []byte
	n     uintptr
	errno syscall.Errno
}

func (q *quickConn) tryRead(fd uintptr) (done bool) {
	for q.errno = syscall.EINTR; q.errno == syscall.EINTR; {
		q.n, _, q.errno = syscall.RawSyscall(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(&q.buf[0])), uintptr(len(q.buf)))
	}
	return q.errno != syscall.EAGAIN
}

func (q *quickConn) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.buf = b
	err := q.raw.Read(q.try)
	switch {
	case err != nil:
		if op, ok := err.(*net.OpError); ok { //nolint:errorlint // it is never wrapped
			op.Op = "read"
		}
		return 0, err
	case q.errno != 0:
		return 0, &net.OpError{Op: "read", Net: "tcp", Source: q.LocalAddr(), Addr: q.RemoteAddr(), Err: os.NewSyscallError("read", q.errno)}
	case q.n == 0:
		return 0, io.EOF
	}
	return int(q.n), nil
}
