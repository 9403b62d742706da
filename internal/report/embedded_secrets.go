package report

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"strings"
)

// minEmbeddedLength is the minimum length of an embedded value whose key does not match secretKeyPattern.
// Shorter values, such as "true" or "8080", would mask unrelated text.
const minEmbeddedLength = 6

var (
	secretKeyPattern = regexp.MustCompile(`(?i)pass|pwd|secret|token|key|auth|pin\b`)
	// userinfoPattern matches the password in scheme://user:password@host, and in a DSN without a scheme.
	userinfoPattern = regexp.MustCompile(`(?:://|^|[\s"'=])[^\s:/@"']*:([^\s/]\S*)@`)
	// parameterPattern matches a key=value pair of a URL query or a connection string.
	parameterPattern = regexp.MustCompile(`([\w.-]+)=([^\s&;"']+)`)
)

// listEmbeddedSecrets returns the parts of value that a program may print without the rest: the password of
// a URL, secret parameters of a query or connection string, and the values of JSON, dotenv, INI or YAML text.
func listEmbeddedSecrets(value string) []string {
	var parts secretParts
	parts.addDocument(value)
	return parts
}

type secretParts []string

func (p *secretParts) addDocument(text string) {
	var document any
	if trimmed := strings.TrimSpace(text); strings.IndexAny(trimmed, "{[") == 0 {
		decoder := json.NewDecoder(strings.NewReader(trimmed))
		if decoder.UseNumber(); decoder.Decode(&document) == nil {
			p.addJSON("", document)
			return
		}
	}
	for line := range strings.Lines(text) {
		p.addLine(strings.TrimSpace(line))
	}
}

func (p *secretParts) addJSON(key string, node any) {
	switch node := node.(type) {
	case map[string]any:
		for childKey, child := range node {
			p.addJSON(childKey, child)
		}
	case []any:
		for _, item := range node {
			p.addJSON(key, item)
		}
	case json.Number:
		p.addValue(key, node.String())
	case string:
		p.addValue(key, node)
		p.addDocument(node)
		if userinfo, err := base64.StdEncoding.DecodeString(node); key == "auth" && err == nil { // Docker's config.json
			_, password, _ := strings.Cut(string(userinfo), ":")
			p.addValue(key, password)
		}
	}
}

func (p *secretParts) addLine(line string) {
	separator := strings.IndexAny(line, "=:")
	if separator < 0 {
		return
	}
	if key, value := line[:separator], strings.TrimSpace(line[separator+1:]); !strings.HasPrefix(value, "//") {
		value, _, _ = strings.Cut(value, " #")
		p.addValue(key, strings.Trim(value, `"' `))
	}
	if strings.Contains(line, "@") {
		for _, match := range userinfoPattern.FindAllStringSubmatch(line, -1) {
			p.addEscapedValue(match[1])
		}
	}
	if strings.Contains(line[separator+1:], "=") {
		for _, match := range parameterPattern.FindAllStringSubmatch(line, -1) {
			if secretKeyPattern.MatchString(match[1]) {
				p.addEscapedValue(match[2])
			}
		}
	}
}

func (p *secretParts) addValue(key, value string) {
	if len(value) >= minEmbeddedLength || strings.Trim(value, "=") != "" && value != "true" && value != "false" && secretKeyPattern.MatchString(key) {
		*p = append(*p, value)
	}
}

// addEscapedValue adds value and its percent-decoded form.
func (p *secretParts) addEscapedValue(value string) {
	*p = append(*p, value)
	if decoded, err := url.PathUnescape(value); err == nil && decoded != value {
		*p = append(*p, decoded)
	}
}

var (
	// urlPasswordPattern captures what precedes the password of a URL. Digits and a slash are a port and a path instead.
	urlPasswordPattern = regexp.MustCompile(`(://[^\s:/@"']*:)(?:\d*[^\s\d/"'@][^\s"']*|\d+)@`)
	// urlParameterPattern captures the name of a query parameter that holds a credential.
	urlParameterPattern = regexp.MustCompile(`(?i)([?&][\w-]*(?:token|password|secret|signature|credential|\bsig|key)=)[^\s&"']*[^\s&"':,.]`)
)

// maskURLs masks the credentials in the URLs of text, which need no registration: their position shows what they are.
func maskURLs(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	text = urlPasswordPattern.ReplaceAllString(text, "${1}"+MaskedValue+"@")
	return urlParameterPattern.ReplaceAllString(text, "${1}"+MaskedValue)
}
