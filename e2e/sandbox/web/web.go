// Package web has the HTTP and loopback functions that the sandbox's servers share.
package web

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
)

// WriteJSON writes a JSON response. It ignores write errors, which mean that the client has disconnected.
func WriteJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// GetBearerToken returns the request's token.
func GetBearerToken(r *http.Request) string {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return token
}

// NewLoopbackIP returns one of 16 million loopback addresses at random, so that concurrent sandboxes can use fixed ports.
func NewLoopbackIP() string {
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(250), rand.IntN(256), 1+rand.IntN(254))
}

// StartServer serves handler on listener until the returned server is closed.
func StartServer(listener net.Listener, handler http.Handler) *http.Server {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }()
	return server
}

// ChannelListener is a listener for connections that were accepted elsewhere.
type ChannelListener struct {
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

// NewChannelListener returns an open ChannelListener.
func NewChannelListener() *ChannelListener {
	return &ChannelListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

// EnqueueConnection passes conn to Accept, or closes it if the listener is closed.
func (l *ChannelListener) EnqueueConnection(conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-l.closed:
		conn.Close()
	}
}

// Accept implements net.Listener.
func (l *ChannelListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (l *ChannelListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

// Addr implements net.Listener.
func (l *ChannelListener) Addr() net.Addr { return &net.TCPAddr{} }

// ForwardConnection copies between conn and a new TCP connection to address until either is closed.
func ForwardConnection(conn net.Conn, address string) {
	defer conn.Close()
	target, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(target, conn)
		target.Close()
	}()
	_, _ = io.Copy(conn, target)
}
