package storage

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// The sizes of a chunk before compression.
const (
	// minChunkBytes keeps a small release in one chunk. A chunk has twice this size on average.
	minChunkBytes = 128 << 10
	// maxChunkBytes keeps an incompressible chunk below the 1 MiB limit of a Secret.
	maxChunkBytes = 768 << 10
)

// trailer is the last line of a stream. In format 2 that line is only the Origins.
type trailer struct {
	Origins      []objectOrigin    `json:"origins"`
	Charts       []storedChart     `json:"charts,omitempty"`
	ImageDigests map[string]string `json:"imageDigests,omitempty"`
	Images       []string          `json:"images,omitempty"`
}

// objectOrigin is the stored form of the fields of a plan.DesiredObject other than its content.
type objectOrigin struct {
	File      string     `json:"file,omitempty"`
	Line      int        `json:"line,omitempty"`
	Chart     report.Ref `json:"chart,omitzero"`
	Template  string     `json:"template,omitempty"`
	IsUnknown bool       `json:"unknown,omitempty"`
}

// storedChart is the stored form of a plan.Chart.
type storedChart struct {
	report.Ref
	File      string `json:"file,omitempty"`
	Line      int    `json:"line,omitempty"`
	Chart     string `json:"chart,omitempty"`
	Version   string `json:"version,omitempty"`
	DependsOn string `json:"dependsOn,omitempty"`
	State     []byte `json:"state,omitempty"`
}

// encodeChunks encodes each object of desired as one line of JSON, and the rest as a last line, because one edit shifts
// the line numbers of many objects. It splits that stream into chunks, and calls onChunk with each. A boundary
// depends on the identity of the preceding object, so that most chunks are identical between revisions.
func encodeChunks(desired plan.Desired, onChunk func(chunk []byte)) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	flushBuffer := func() {
		for chunk := range slices.Chunk(buffer.Bytes(), maxChunkBytes) {
			onChunk(chunk)
		}
		buffer = bytes.Buffer{} // onChunk can retain the chunk
	}
	last := trailer{ImageDigests: desired.ImageDigests, Images: desired.Images}
	for _, chart := range desired.Charts {
		last.Charts = append(last.Charts, storedChart{chart.Ref, chart.Source.File, chart.Source.Line, chart.Name, chart.Version, chart.DependsOn, chart.State})
	}
	for _, object := range desired.Objects {
		last.Origins = append(last.Origins, objectOrigin{object.Source.File, object.Source.Line, object.Chart, object.Template, object.Role == plan.Unknown})
		offset := buffer.Len()
		if err := encoder.Encode(object.Unstructured.Object); err != nil {
			return err
		}
		// The probability of a boundary is proportional to the size of the object.
		hash := sha256.Sum256([]byte(object.GetRef().String()))
		if buffer.Len() >= minChunkBytes && int(binary.BigEndian.Uint32(hash[:])%minChunkBytes) < buffer.Len()-offset {
			flushBuffer()
		}
	}
	err := encoder.Encode(last)
	flushBuffer()
	return err
}

// decodeChunks reverses encodeChunks. Its errors quote no content.
func decodeChunks(chunks [][]byte) (desired plan.Desired, _ error) {
	lines := slices.Collect(bytes.Lines(slices.Concat(chunks...)))
	last, isValid := decodeTrailer(lines)
	if !isValid {
		return desired, errors.New("its content is incomplete")
	}
	desired.ImageDigests, desired.Images = last.ImageDigests, last.Images
	for _, chart := range last.Charts {
		desired.Charts = append(desired.Charts, plan.Chart{
			Ref: chart.Ref, Source: report.Source{File: chart.File, Line: chart.Line}, Name: chart.Chart, Version: chart.Version, DependsOn: chart.DependsOn, State: chart.State,
		})
	}
	for i, origin := range last.Origins {
		object := plan.DesiredObject{
			Unstructured: &unstructured.Unstructured{}, Source: report.Source{File: origin.File, Line: origin.Line}, Chart: origin.Chart, Template: origin.Template,
		}
		if kubejson.Unmarshal(lines[i], &object.Unstructured.Object) != nil {
			return plan.Desired{}, fmt.Errorf("object %d is not valid JSON", i+1)
		}
		if origin.IsUnknown {
			object.Role = plan.Unknown
		}
		desired.Objects = append(desired.Objects, object)
	}
	return desired, nil
}

func decodeTrailer(lines [][]byte) (last trailer, isValid bool) {
	if len(lines) == 0 {
		return last, false
	}
	line := lines[len(lines)-1]
	isValid = json.Unmarshal(line, &last.Origins) == nil || json.Unmarshal(line, &last) == nil
	return last, isValid && len(last.Origins) == len(lines)-1
}

func computeDigest(chunk []byte) string { return fmt.Sprintf("%x", sha256.Sum256(chunk)) }
