package memnet

import (
	"io"
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABufferedConnectionHasASocketsErrors(t *testing.T) {
	near, far := pipe(&clientAddr, &clientAddr, 16)
	_, err := near.Write([]byte("last"))
	require.NoError(t, err)
	require.NoError(t, near.Close())

	_, err = far.Write([]byte("x"))
	assert.ErrorIs(t, err, syscall.EPIPE)
	_, err = near.Write([]byte("x"))
	assert.ErrorIs(t, err, net.ErrClosed)
	_, err = near.Read(make([]byte, 1))
	assert.ErrorIs(t, err, net.ErrClosed)
	rest, err := io.ReadAll(far)
	assert.NoError(t, err)
	assert.Equal(t, "last", string(rest))
}
