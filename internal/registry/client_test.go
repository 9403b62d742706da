package registry

import (
	"bytes"
	"compress/gzip"
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func TestGetCredential_SendsGoogleTokenOnlyToGoogle(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("HELM_CONFIG_HOME", t.TempDir())
	client := NewClient(func(context.Context) (string, error) { return "token", nil })
	for host, expected := range map[string]string{
		"us-central1-docker.pkg.dev": "token", "gcr.io": "token", "eu.gcr.io": "token",
		"gcr.io.example.test": "", "notgcr.io": "", "us-docker.pkg.dev.example.test": "", "gcr.io:5000": "", "registry-1.docker.io": "",
	} {
		if credential, err := client.getCredential(t.Context(), host); err != nil || credential.Password != expected {
			t.Errorf("%s: password is %q (error %v), expected %q", host, credential.Password, err, expected)
		}
	}
}

func TestListTags_UsesPlainHTTPOnLoopback(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"tags": ["1"]}`)) }))
	defer server.Close()
	if tags, err := NewClient(nil).ListTags(t.Context(), server.Listener.Addr().String()+"/web"); err != nil || len(tags) != 1 {
		t.Errorf("tags are %q (error %v), expected [1]", tags, err)
	}
}

func TestDownloadFile_RejectsEndlessBodyWithoutQuotingPassword(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 1<<16))
		}
	}))
	defer server.Close()
	target := &url.URL{Scheme: "http", User: url.UserPassword("user", "hunter2"), Host: server.Listener.Addr().String()}
	_, err := NewClient(nil).DownloadFile(t.Context(), target, 1<<20)
	if err == nil || !strings.HasSuffix(err.Error(), "larger than the limit of 1 MiB") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error is %v, expected the size limit and no password", err)
	}
}

func TestDownloadFile_KeepsArchiveThatIsLabelledAsEncoded(t *testing.T) {
	var archive bytes.Buffer
	_ = gzip.NewWriter(&archive).Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(archive.Bytes())
	}))
	defer server.Close()
	actual, err := NewClient(nil).DownloadFile(t.Context(), &url.URL{Scheme: "http", Host: server.Listener.Addr().String(), Path: "/web.tgz"}, 1<<20)
	if err != nil || !bytes.Equal(actual, archive.Bytes()) {
		t.Errorf("content is %q (error %v), expected %q", actual, err, archive.Bytes())
	}
}

func TestListTags_RejectsPasswordWithoutQuotingIt(t *testing.T) {
	if _, err := NewClient(nil).ListTags(t.Context(), "robot:hunter2@127.0.0.1:1/web"); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error is %v, expected one without the password", err)
	}
}
