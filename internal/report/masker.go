package report

import (
	"encoding/base64"
	"encoding/json"
	"hash/maphash"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaskedValue replaces a secret value in output.
const MaskedValue = "***"

// Sensitivity classifies a registered value. Each level is masked wherever a lower one is.
type Sensitivity uint8

// The levels of Sensitivity, in ascending order.
const (
	// PublicValue, such as a name or an image reference, is not masked for being or containing a value below Credential.
	PublicValue Sensitivity = iota + 1
	// SecretValue is held by a Secret. It is masked in free text and in field values, but not in names.
	SecretValue
	// MarkedValue is the value of a field that this or an earlier run filled from a secret input.
	MarkedValue
	// SecretInput is a value from a decrypted file.
	SecretInput
	// Credential is a token or a value of the secrets input. It is masked in all output, including names.
	Credential
)

const (
	// minPatternLength is the minimum length of a value that is masked as a substring. A shorter one, such
	// as "1", is masked only as a whole value or, in field values and container logs, as a whole word.
	minPatternLength = 4
	// maxPatternLength bounds the cost of one comparison. A longer pattern is indexed in chunks.
	maxPatternLength = 256
	// maxEncodedLength bounds memory: a longer value is indexed only as plain text.
	maxEncodedLength = 64 << 10
)

// maskScope holds the lowest Sensitivity that is masked as a substring, and as a short word.
type maskScope struct {
	substring, word Sensitivity
	// includesPublic also finds the values that are, or are inside, a PublicValue.
	includesPublic bool
}

var (
	nameScope  = maskScope{substring: Credential, word: Credential + 1}
	textScope  = maskScope{substring: SecretValue, word: Credential + 1}
	fieldScope = maskScope{substring: SecretValue, word: MarkedValue}
	logScope   = maskScope{substring: SecretValue, word: SecretValue}
	// identifierScope applies to a field that holds a name.
	identifierScope = maskScope{substring: Credential, word: Credential}
)

type registration struct {
	value string
	level Sensitivity
}

// patternLevel is the highest Sensitivity of a pattern, and whether it is a PublicValue too.
type patternLevel struct {
	level    Sensitivity
	isPublic bool
}

// masker finds registered values in text, in time and memory that are linear in both.
type masker struct {
	values map[registration]bool
	// unindexedValues are added to patterns by the next maskText.
	unindexedValues []registration
	// patterns is keyed by a 64-bit hash, so that it retains no text. A collision only masks more.
	patterns map[uint64]patternLevel
	seed     maphash.Seed
	// patternLengths holds the distinct lengths of the patterns that start with each prefix, in ascending order.
	patternLengths map[[minPatternLength]byte][]uint16
	// hasPrefix filters the lookups in patternLengths by a hash of the prefix.
	hasPrefix     [1 << 16]bool
	hasShortWords bool
}

func newMasker() *masker {
	return &masker{
		values: map[registration]bool{}, patterns: map[uint64]patternLevel{}, seed: maphash.MakeSeed(),
		patternLengths: map[[minPatternLength]byte][]uint16{},
	}
}

// addValue registers value, and reports whether it was new at level.
func (m *masker) addValue(value string, level Sensitivity) bool {
	entry := registration{value, level}
	if m.values[entry] || strings.TrimSpace(value) == "" {
		return false
	}
	m.values[entry] = true
	m.unindexedValues = append(m.unindexedValues, entry)
	return true
}

func (m *masker) updateIndex() {
	for _, entry := range m.unindexedValues {
		value, level := entry.value, entry.level
		if level == PublicValue {
			m.raiseLevel(value, level)
			m.addPattern(value, level)
			continue
		}
		m.addWordOrPattern(strings.TrimSpace(value), level)
		if len(value) >= minPatternLength && len(value) <= maxEncodedLength {
			m.addEncodings(value, level)
		}
		if strings.Contains(value, "\x00") {
			continue // binary data has no lines or embedded values
		}
		for line := range strings.Lines(value) {
			m.addPattern(strings.TrimSpace(line), level)
		}
		for _, part := range listEmbeddedSecrets(value) {
			m.addWordOrPattern(part, SecretValue)
		}
	}
	m.unindexedValues = nil
}

func (m *masker) addWordOrPattern(text string, level Sensitivity) {
	if m.addPattern(text, level); len(text) < minPatternLength && text != "" {
		m.raiseLevel(text, level)
		m.hasShortWords = true
	}
}

func (m *masker) getLevel(pattern string) patternLevel {
	return m.patterns[maphash.String(m.seed, pattern)]
}

func (m *masker) raiseLevel(pattern string, level Sensitivity) {
	hash := maphash.String(m.seed, pattern)
	previous := m.patterns[hash]
	m.patterns[hash] = patternLevel{max(previous.level, level), previous.isPublic || level == PublicValue}
}

// addEncodings indexes the forms in which servers quote value and programs log it. Free text has no provenance, so only a search finds them.
func (m *masker) addEncodings(value string, level Sensitivity) {
	inJSON, _ := json.Marshal(value) // a string always encodes
	inGo := strconv.Quote(value)
	patterns := []string{
		value, string(inJSON[1 : len(inJSON)-1]), inGo[1 : len(inGo)-1], url.QueryEscape(value), url.PathEscape(value),
		base64.StdEncoding.EncodeToString([]byte(value)), base64.RawURLEncoding.EncodeToString([]byte(value)),
	}
	// Inside a longer base64 string, value starts at one of three offsets in a 3-byte group.
	for offset := range 3 {
		if groups := value[offset : len(value)-(len(value)-offset)%3]; len(groups) >= 6 {
			patterns = append(patterns, base64.StdEncoding.EncodeToString([]byte(groups)))
		}
	}
	for _, pattern := range patterns {
		m.addPattern(pattern, level)
	}
}

func (m *masker) addPattern(pattern string, level Sensitivity) {
	if len(pattern) < minPatternLength {
		return
	}
	for start := 0; start < len(pattern); start += maxPatternLength {
		end := min(start+maxPatternLength, len(pattern))
		chunk := pattern[max(end-maxPatternLength, 0):end] // the last chunk overlaps the previous one
		prefix := getPrefix(chunk)
		m.raiseLevel(chunk, level)
		m.hasPrefix[hashPrefix(prefix)] = true
		if index, isListed := slices.BinarySearch(m.patternLengths[prefix], uint16(len(chunk))); !isListed {
			m.patternLengths[prefix] = slices.Insert(m.patternLengths[prefix], index, uint16(len(chunk)))
		}
	}
}

func getPrefix(text string) [minPatternLength]byte {
	return [minPatternLength]byte{text[0], text[1], text[2], text[3]}
}

func hashPrefix(prefix [minPatternLength]byte) uint16 {
	const multiplier = 2654435761 // Knuth's multiplicative hash
	return uint16((uint32(prefix[0]) | uint32(prefix[1])<<8 | uint32(prefix[2])<<16 | uint32(prefix[3])<<24) * multiplier >> 16)
}

// Span is the byte range text[Start:End] of a text.
type Span struct{ Start, End int }

// findSpans returns one span for each sequence of overlapping or adjacent matches in text.
func (m *masker) findSpans(text string, scope maskScope) (spans []Span) {
	m.updateIndex()
	if len(text) < minPatternLength && scope.isMasked(m.getLevel(text), scope.substring, false) {
		return []Span{{0, len(text)}}
	}
	publicEnd := 0
	for start := range len(text) {
		end := m.findWordEnd(text, start, scope, publicEnd)
		if start+minPatternLength <= len(text) && m.hasPrefix[hashPrefix(getPrefix(text[start:]))] {
			end = max(end, m.findPatternEnd(text, start, scope, &publicEnd))
		}
		if last := len(spans) - 1; last >= 0 && start <= spans[last].End {
			spans[last].End = max(spans[last].End, end)
		} else if end > 0 {
			spans = append(spans, Span{start, end})
		}
	}
	return spans
}

// maskText replaces each span of findSpans with MaskedValue.
func (m *masker) maskText(text string, scope maskScope) string {
	return replaceSpans(text, m.findSpans(text, scope))
}

func replaceSpans(text string, spans []Span) string {
	var masked strings.Builder
	maskedEnd := 0
	for _, span := range spans {
		masked.WriteString(text[maskedEnd:span.Start] + MaskedValue)
		maskedEnd = span.End
	}
	return masked.String() + text[maskedEnd:]
}

// isMasked reports whether s masks a pattern where minLevel is the lowest that it masks.
func (s maskScope) isMasked(pattern patternLevel, minLevel Sensitivity, isInPublicValue bool) bool {
	isPublic := (pattern.isPublic || isInPublicValue) && !s.includesPublic
	return pattern.level >= minLevel && (pattern.level == Credential || !isPublic)
}

// findPatternEnd returns the end of the longest pattern that scope masks at text[start:], or 0.
// It advances publicEnd past a PublicValue that starts there.
func (m *masker) findPatternEnd(text string, start int, scope maskScope, publicEnd *int) (maskedEnd int) {
	for _, length := range slices.Backward(m.patternLengths[getPrefix(text[start:])]) {
		end := start + int(length)
		if end > len(text) {
			continue
		}
		pattern := m.getLevel(text[start:end])
		if pattern.isPublic {
			*publicEnd = max(*publicEnd, end)
		}
		if scope.isMasked(pattern, scope.substring, end <= *publicEnd) {
			maskedEnd = max(maskedEnd, end)
		}
	}
	return maskedEnd
}

// findWordEnd returns the end of a short value that scope masks and that is a whole word at text[start:], or 0.
func (m *masker) findWordEnd(text string, start int, scope maskScope, publicEnd int) int {
	if !m.hasShortWords {
		return 0
	}
	if previous, _ := utf8.DecodeLastRuneInString(text[:start]); isAlphanumeric(previous) {
		return 0
	}
	for end := min(start+minPatternLength-1, len(text)); end > start; end-- {
		next, _ := utf8.DecodeRuneInString(text[end:])
		if !isAlphanumeric(next) && scope.isMasked(m.getLevel(text[start:end]), scope.word, end <= publicEnd) {
			return end
		}
	}
	return 0
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }
