//go:build !race

package client

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func quickPair(t *testing.T) (near net.Conn, far *net.TCPConn) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer l.Close()
	near, err = net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	far, err = l.AcceptTCP()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	near = quickReads(near)
	require.IsType(t, new(quickConn), near)
	return near, far
}

func TestAQuickReadAllocatesNothing(t *testing.T) {
	near, far := quickPair(t)
	sent, got := []byte("token"), make([]byte, 5)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		_, _ = far.Write(sent)
		_, _ = io.ReadFull(near, got)
	}))
	assert.Equal(t, sent, got)
}

func TestAQuickReadFailsAsAnOrdinaryOneDoes(t *testing.T) {
	for want, end := range map[error]func(near net.Conn, far *net.TCPConn){
		io.EOF:                 func(_ net.Conn, far *net.TCPConn) { _ = far.Close() },
		syscall.ECONNRESET:     func(_ net.Conn, far *net.TCPConn) { _, _ = far.SetLinger(0), far.Close() },
		net.ErrClosed:          func(near net.Conn, _ *net.TCPConn) { _ = near.Close() },
		os.ErrDeadlineExceeded: func(near net.Conn, _ *net.TCPConn) { _ = near.SetReadDeadline(time.Now()) },
	} {
		near, far := quickPair(t)
		go end(near, far)
		n, err := near.Read(make([]byte, 8))
		assert.Zero(t, n)
		assert.ErrorIs(t, err, want)
		assert.Regexp(t, `^(EOF$|read tcp 127)`, err.Error())
	}
}
