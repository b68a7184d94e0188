package memnet

import (
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// asNetPipe runs a test on net.Pipe too, which shows that it expects the right thing.
func asNetPipe(t *testing.T, test func(t *testing.T, a, b net.Conn)) {
	for name, open := range map[string]func() (net.Conn, net.Conn){
		"net.Pipe": net.Pipe, "ours": func() (net.Conn, net.Conn) { return pipe(&clientAddr, &clientAddr, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a, b := open()
				test(t, a, b)
			})
		})
	}
}

func write(c net.Conn, s string) error {
	_, err := io.WriteString(c, s)
	return err
}

func read(c net.Conn, n int) (string, error) {
	buf := make([]byte, n)
	n, err := c.Read(buf)
	return string(buf[:n]), err
}

func TestAReadTakesFromOneWrite(t *testing.T) {
	asNetPipe(t, func(t *testing.T, a, b net.Conn) {
		go func() {
			synctest.Wait()
			for _, s := range []string{"a", "b", "cdefg"} {
				assert.NoError(t, write(a, s))
			}
			assert.NoError(t, a.Close())
		}()
		for _, want := range []string{"a", "b", "cde", "fg"} {
			got, err := read(b, 3)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
		_, err := read(b, 3)
		assert.Equal(t, io.EOF, err)
	})
}

func TestASlowReaderHoldsUpTheWriter(t *testing.T) {
	asNetPipe(t, func(t *testing.T, a, b net.Conn) {
		go func() {
			for range 2 {
				time.Sleep(time.Second)
				_, _ = read(b, 1)
			}
		}()
		began := time.Now()
		require.NoError(t, write(a, "ab"))
		assert.Equal(t, 2*time.Second, time.Since(began))
	})
}

func TestADeadlineEndsACallAndCanBeLifted(t *testing.T) {
	asNetPipe(t, func(t *testing.T, a, b net.Conn) {
		began := time.Now()
		require.NoError(t, a.SetDeadline(began.Add(time.Second)))
		go func() { _, _ = read(b, 1) }()
		n, err := io.WriteString(a, "ab")
		assert.Equal(t, 1, n)
		assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(began))

		require.NoError(t, a.SetDeadline(time.Time{}))
		time.AfterFunc(time.Second, func() { _ = a.SetReadDeadline(began) })
		_, err = read(a, 1)
		assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, 2*time.Second, time.Since(began))
	})
}

func TestClosingEndsTheCallsAtBothEnds(t *testing.T) {
	for _, closeReader := range []bool{false, true} {
		asNetPipe(t, func(t *testing.T, a, b net.Conn) {
			closing, want := b, io.EOF
			if closeReader {
				closing, want = a, io.ErrClosedPipe
			}
			var calls sync.WaitGroup
			calls.Go(func() { assert.Equal(t, io.ErrClosedPipe, write(a, "a")) })
			calls.Go(func() {
				_, err := read(a, 1)
				assert.Equal(t, want, err)
			})
			synctest.Wait()
			require.NoError(t, closing.Close())
			calls.Wait()
		})
	}
}

func TestABufferHoldsWritesUntilItIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := pipe(&clientAddr, &clientAddr, 4)
		require.NoError(t, a.SetWriteDeadline(time.Now().Add(time.Second)))
		require.NoError(t, write(a, "abc"))
		assert.ErrorIs(t, write(a, "de"), os.ErrDeadlineExceeded)
		require.NoError(t, a.Close())
		for _, want := range []string{"ab", "c", "d"} {
			got, err := read(b, 2)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
		_, err := read(b, 2)
		assert.ErrorIs(t, err, io.EOF)
	})
}
