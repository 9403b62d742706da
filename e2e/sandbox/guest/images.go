package guest

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed" // for the entrypoint of the images
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox/web"
)

const manifestMediaType = "application/vnd.oci.image.manifest.v1+json"

//go:embed entrypoint.sh
var entrypointScript []byte

type jsonObject = map[string]any

// imageServer is the guest's Docker Hub. Every tag except "missing" exists, and has busybox and entrypoint.sh.
type imageServer struct {
	layer []byte
	// blobs has the layer, configurations and manifests by digest.
	blobs sync.Map
}

func serveImages(ctx context.Context, imageDir string) error {
	busybox, err := os.ReadFile(filepath.Join(imageDir, "busybox"))
	if err != nil {
		return fmt.Errorf("%w; run scripts/node-guest.sh", err)
	}
	listener, err := net.Listen("tcp", registryAddress)
	if err != nil {
		return err
	}
	images := &imageServer{layer: createArchive(map[string][]byte{"busybox": busybox, "entrypoint.sh": entrypointScript})}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v2/library/{repository}/{type}/{reference}", images.serveContent)
	server := web.StartServer(listener, mux)
	context.AfterFunc(ctx, func() { server.Close() })
	return nil
}

func (s *imageServer) serveContent(w http.ResponseWriter, r *http.Request) {
	digest := r.PathValue("reference")
	if !strings.HasPrefix(digest, "sha256:") && digest != "missing" {
		digest = s.addImage(r.PathValue("repository"), digest)
	}
	content, exists := s.blobs.Load(digest)
	if !exists {
		http.NotFound(w, r)
		return
	}
	if r.PathValue("type") == "manifests" {
		w.Header().Set("Content-Type", manifestMediaType)
	}
	w.Header().Set("Docker-Content-Digest", digest)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content.([]byte)))
}

// addImage returns the digest of the manifest of repository:tag.
func (s *imageServer) addImage(repository, tag string) string {
	layer := s.addBlob("application/vnd.oci.image.layer.v1.tar", s.layer)
	config, _ := json.Marshal(jsonObject{ // maps of strings always encode
		"architecture": "amd64", "os": "linux",
		"config": jsonObject{"Entrypoint": []string{"/busybox", "sh", "/entrypoint.sh", repository, tag}},
		"rootfs": jsonObject{"type": "layers", "diff_ids": []any{layer["digest"]}},
	})
	manifest, _ := json.Marshal(jsonObject{
		"schemaVersion": 2, "mediaType": manifestMediaType,
		"config": s.addBlob("application/vnd.oci.image.config.v1+json", config), "layers": []jsonObject{layer},
	})
	return s.addBlob(manifestMediaType, manifest)["digest"].(string)
}

// addBlob stores content, and returns its descriptor.
func (s *imageServer) addBlob(mediaType string, content []byte) jsonObject {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(content))
	s.blobs.Store(digest, content)
	return jsonObject{"mediaType": mediaType, "digest": digest, "size": len(content)}
}

// createArchive returns a tar archive of executable files.
func createArchive(files map[string][]byte) []byte {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for name, content := range files { // writes to a buffer do not fail
		_ = writer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))})
		_, _ = writer.Write(content)
	}
	_ = writer.Close()
	return archive.Bytes()
}
