package document

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/report"
)

// NewError returns a validation error at source. hint is the remediation, and may be empty.
func NewError(source report.Source, hint, format string, args ...any) *report.Failure {
	return &report.Failure{Source: source, Reason: report.Invalid, Message: fmt.Sprintf(format, args...), Hint: hint}
}

// Parser parses text from File and collects validation errors. It is not safe for concurrent use.
type Parser struct {
	Limits *LimitTracker
	File   string
	Errors []*report.Failure
	// IsManifest is set if the text appears to be a manifest, valid or not.
	IsManifest bool
	// HasRewrittenNodes is set if an alias, a merge key or a key that is not a string was resolved.
	HasRewrittenNodes bool

	allowsDuplicateKeys bool
}

// GetSource returns the location of a line of File.
func (p *Parser) GetSource(line int) report.Source { return report.Source{File: p.File, Line: line} }

// AddErrorf adds a validation error at a line of File.
func (p *Parser) AddErrorf(line int, hint, format string, args ...any) {
	p.Errors = append(p.Errors, NewError(p.GetSource(line), hint, format, args...))
}

// ListErrors returns Errors in the order of their files and lines.
func (p *Parser) ListErrors() (errs []error) {
	for _, failure := range slices.SortedStableFunc(slices.Values(p.Errors), func(a, b *report.Failure) int {
		return cmp.Or(strings.Compare(a.Source.File, b.Source.File), cmp.Compare(a.Source.Line, b.Source.Line))
	}) {
		errs = append(errs, failure)
	}
	return errs
}

// Chunk is the text between two document markers.
type Chunk struct {
	text       []byte
	lineOffset int // the number of preceding lines in the file
}

// SplitChunks splits text at its document markers. YAML allows no marker inside a value, so
// chunks can be parsed concurrently, and a syntax error in one does not affect the next.
// Each chunk is a copy, so that the memory of a large file is released as its chunks are parsed.
func (p *Parser) SplitChunks(text []byte) (chunks []Chunk) {
	// Each top-level kind is an object. Counting them rejects a file over the limit without parsing it.
	p.Limits.CheckObjectCount(int64(bytes.Count(text, []byte("\nkind:"))), p.GetSource(0))
	start, end, lineOffset, lineCount := 0, 0, 0, 0
	appendChunk := func() {
		if part := text[start:end]; len(bytes.TrimSpace(part)) > 0 && p.Limits.addDocument(part, p.GetSource(lineOffset+1)) {
			chunks = append(chunks, Chunk{bytes.Clone(part), lineOffset})
		}
	}
	for line := range bytes.Lines(text) {
		if p.Limits.IsExceeded() {
			return nil
		}
		if isMarker, hasContent := classifyLine(line); isMarker {
			appendChunk()
			start, lineOffset = end+len(line), lineCount+1
			if hasContent {
				start, lineOffset = end, lineCount
			}
		}
		end, lineCount = end+len(line), lineCount+1
	}
	appendChunk()
	return chunks
}

// classifyLine reports whether line separates documents, and whether content follows the marker.
func classifyLine(line []byte) (isMarker, hasContent bool) {
	if bytes.HasPrefix(line, []byte("%YAML 1.")) {
		return isBlank(line[len("%YAML 1.x"):]), false
	}
	if !bytes.HasPrefix(line, []byte("---")) && !bytes.HasPrefix(line, []byte("...")) {
		return false, false
	}
	hasContent = !isBlank(line[len("---"):])
	return !hasContent || bytes.HasPrefix(line, []byte("--- ")), hasContent
}

// isBlank reports whether the end of a line contains only white space or a comment.
func isBlank(suffix []byte) bool {
	suffix = bytes.TrimSpace(suffix)
	return len(suffix) == 0 || suffix[0] == '#' && !bytes.ContainsRune(suffix, '\r')
}

// ParseText returns the resolved documents of all chunks of text.
func (p *Parser) ParseText(text []byte) (roots []*yaml.Node) {
	for _, chunk := range p.SplitChunks(text) {
		roots = append(roots, p.ParseChunk(chunk)...)
	}
	return roots
}

// ParseValues is ParseText for a values file of a chart. As with Helm, the last of two equal keys takes precedence.
func (p *Parser) ParseValues(text []byte) []*yaml.Node {
	p.allowsDuplicateKeys = true
	return p.ParseText(text)
}

// ParseRendered is ParseText for the output of a chart template, by Helm's rules: any line that starts with ---
// separates documents, white space before a document is ignored, and the last of two equal keys takes precedence.
func (p *Parser) ParseRendered(text string) (roots []*yaml.Node) {
	p.allowsDuplicateKeys = true
	lineOffset := -1 // for the line break that is prepended
	for part := range strings.SplitSeq("\n"+strings.TrimSuffix(text, "\n"), "\n---") {
		trimmed := strings.TrimLeftFunc(part, unicode.IsSpace)
		chunk := Chunk{[]byte(trimmed + "\n"), lineOffset + strings.Count(part[:len(part)-len(trimmed)], "\n")}
		if trimmed != "" && p.Limits.addDocument(chunk.text, p.GetSource(chunk.lineOffset+1)) {
			roots = append(roots, p.ParseChunk(chunk)...)
		}
		lineOffset += strings.Count(part, "\n") + 1
	}
	return roots
}

// ParseInline returns the documents in the text of scalar, with the line numbers of its file.
func (p *Parser) ParseInline(scalar *yaml.Node) (roots []*yaml.Node) {
	for _, chunk := range p.SplitChunks([]byte(scalar.Value + "\n")) {
		chunk.lineOffset += getLineOffset(scalar)
		roots = append(roots, p.ParseChunk(chunk)...)
	}
	return roots
}

// getLineOffset returns the number of lines before the text of scalar.
func getLineOffset(scalar *yaml.Node) int {
	if scalar.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		return scalar.Line
	}
	return scalar.Line - 1
}

// ParseEmbedded returns the documents in the text of scalar. It enforces the limits, and ignores other errors.
func (p *Parser) ParseEmbedded(scalar *yaml.Node) []*yaml.Node {
	chunk := Chunk{[]byte(scalar.Value + "\n"), getLineOffset(scalar)}
	if !p.Limits.addDocument(chunk.text, p.GetSource(scalar.Line)) {
		return nil
	}
	return (&Parser{Limits: p.Limits, File: p.File, allowsDuplicateKeys: true}).ParseChunk(chunk)
}

// ParseChunk returns the resolved documents of chunk. Like kubectl, it tries JSON before YAML.
func (p *Parser) ParseChunk(chunk Chunk) []*yaml.Node {
	if p.Limits.IsExceeded() {
		return nil
	}
	roots, jsonErr := ParseJSON(chunk.text)
	var yamlErr error
	if roots == nil {
		if roots, yamlErr = parseYAML(chunk.text); yamlErr != nil {
			p.addSyntaxError(chunk, yamlErr, jsonErr)
		}
	}
	rootCount := len(roots)
	roots = slices.DeleteFunc(roots, func(root *yaml.Node) bool {
		r := resolver{Parser: p, lineOffset: chunk.lineOffset, anchors: map[*yaml.Node]nodeSize{}}
		r.resolveNode(root, 0)
		return r.hasFailed || p.Limits.IsExceeded()
	})
	p.IsManifest = p.IsManifest || (yamlErr != nil || len(roots) < rootCount) && HasManifestKeyword(chunk.text)
	return roots
}

func parseYAML(text []byte) (roots []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
}

// HasManifestKeyword reports whether unparsed text appears to be a manifest.
func HasManifestKeyword(text []byte) bool {
	return slices.ContainsFunc([]string{"apiVersion", "kind:", `"kind"`, "<<<<<<<"}, func(keyword string) bool {
		return bytes.Contains(text, []byte(keyword))
	})
}
