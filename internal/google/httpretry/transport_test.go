package httpretry

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var faultHandlers = map[string]http.HandlerFunc{
	"503":   func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
	"429":   func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
	"reset": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	"stall": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	"truncated body": func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "{")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	},
}

// startServerWithFault serves the first request with fault, and echoes the body of later ones.
func startServerWithFault(t *testing.T, fault http.HandlerFunc) (url string, requestCount *atomic.Int32) {
	requestCount = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if requestCount.Add(1) == 1 {
			fault(w, r)
			return
		}
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return server.URL, requestCount
}

func sendPost(ctx context.Context, transport Transport, url string) (string, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("hello"))
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestRoundTrip_RetriesOnlyIdempotentRequests(t *testing.T) {
	for name, fault := range faultHandlers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, _ := startServerWithFault(t, fault)
			if body, err := sendPost(t.Context(), Transport{Timeout: 300 * time.Millisecond, RetryWrites: true}, url); err != nil || body != "hello" {
				t.Errorf("an idempotent request returned %q, %v; expected the echo", body, err)
			}
			url, requestCount := startServerWithFault(t, fault)
			if _, err := sendPost(t.Context(), Transport{Timeout: 300 * time.Millisecond}, url); err == nil || requestCount.Load() != 1 {
				t.Errorf("a write was sent %d times, and returned %v; expected one attempt and an error", requestCount.Load(), err)
			}
		})
	}
}

func TestRoundTrip_DoesNotRetryCertificateErrors(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, err := sendPost(t.Context(), Transport{Timeout: time.Minute, RetryWrites: true}, server.URL)
	if err == nil || !strings.Contains(err.Error(), "certificate") || errors.As(err, &NetworkError{}) {
		t.Errorf("actual %v, expected a certificate error that is not retried", err)
	}
}

func TestParseRetryAfter(t *testing.T) {
	for header, expected := range map[string]time.Duration{"": 0, "soon": 0, "3": 3 * time.Second, "86400": time.Minute} {
		if actual := ParseRetryAfter(http.Header{"Retry-After": {header}}); actual != expected {
			t.Errorf("%q: actual %v, expected %v", header, actual, expected)
		}
	}
}
