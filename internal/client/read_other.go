//go:build !linux || race

package client

import "net"

func quickReads(c net.Conn) net.Conn { return c }
