// Package sops decrypts SOPS-encrypted documents in memory, and keeps the line numbers of the encrypted file.
package sops

import (
	"bytes"
	"cmp"
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/manifest/document"
	"github.com/gkeup/gkeup/internal/report"
)

// ciphertextPrefix starts each encrypted value.
const ciphertextPrefix = "ENC[AES256_GCM"

// macPattern matches the checksum that an encrypted file has in every format.
var macPattern = regexp.MustCompile(`mac"?\s*[:=]\s*"?` + regexp.QuoteMeta(ciphertextPrefix))

// remoteKeyTypes are the key types whose decryption sends a request.
var remoteKeyTypes = []string{"gcp_kms", "kms", "azure_kv", "hc_vault", "hckms"}

// Decrypter decrypts the files of a run. It is safe for concurrent use.
type Decrypter struct {
	Decrypt DecryptFunc
	// Offline leaves a file with a remote key encrypted.
	Offline bool
	// Reporter masks the decrypted values.
	Reporter *report.Reporter

	hasSkippedFiles atomic.Bool
	secretFields    sync.Map // by secretField
}

// secretField identifies a decrypted value by its content, because kustomize replaces its node.
type secretField struct{ key, value string }

// IsSecret reports whether a file had value encrypted under key, or in the list under key.
func (d *Decrypter) IsSecret(key, value string) bool {
	_, isSecret := d.secretFields.Load(secretField{key, value})
	return isSecret
}

// HasCiphertext reports whether the unparsed text of a file can be encrypted.
func HasCiphertext(text []byte) bool { return bytes.Contains(text, []byte(ciphertextPrefix)) }

// IsEncrypted reports whether the document root has SOPS metadata.
func IsEncrypted(root *yaml.Node) bool { return document.FindNode(root, "sops", "mac") != nil }

// HasSkippedFiles reports whether Offline left any file encrypted.
func (d *Decrypter) HasSkippedFiles() bool { return d.hasSkippedFiles.Load() }

// DecryptDocuments returns roots, the parsed text of one file, in plain text. It returns nil if it adds an error to parser.
// If Offline prevents decryption, it removes the encrypted fields and returns isSkipped.
func (d *Decrypter) DecryptDocuments(parser *document.Parser, text []byte, roots []*yaml.Node) (decrypted []*yaml.Node, isSkipped bool) {
	index := slices.IndexFunc(roots, IsEncrypted)
	if index < 0 {
		return roots, false
	} else if parser.Errors != nil {
		return nil, false
	}
	metadata := document.FindNode(roots[index], "sops")
	roots = slices.DeleteFunc(roots, document.IsNull)
	for i, root := range roots {
		roots[i] = document.OmitField(root, "sops")
	}
	if d.Offline && hasKey(metadata, remoteKeyTypes...) {
		d.hasSkippedFiles.Store(true)
		d.Reporter.LogWarningf(parser.GetSource(0), report.Ref{}, "the encrypted values were not validated: the SOPS key is remote, and validate does not use the network")
		for _, root := range roots {
			removeCiphertext(root)
		}
		return roots, true
	}

	file := File{Content: text, Name: "file.yaml", HasGoogleKey: hasKey(metadata, "gcp_kms")}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		file.Name = "file.json"
	}
	plainText, isDecrypted := d.decryptFile(parser, file)
	if !isDecrypted {
		return nil, false
	}
	plainRoots := slices.DeleteFunc((&document.Parser{Limits: parser.Limits, File: parser.File}).ParseText(plainText), document.IsNull)
	if !d.copyPlainText(&yaml.Node{Content: roots}, &yaml.Node{Content: plainRoots}, "", "") {
		parser.AddErrorf(0, "encrypt the file again with sops", "the output of sops has a different structure than the file")
		return nil, false
	}
	return roots, false
}

// DecryptData returns the plain text of content, which becomes data of a Secret. If Offline is set, it returns content, which is equally valid.
func (d *Decrypter) DecryptData(parser *document.Parser, content []byte) []byte {
	if d.Offline || !macPattern.Match(content) {
		return content
	}
	// Only a Cloud KMS key has the field resource_id.
	plainText, _ := d.decryptFile(parser, File{Content: content, Name: filepath.Base(parser.File), HasGoogleKey: bytes.Contains(content, []byte("resource_id"))})
	return plainText
}

// decryptFile adds an error to parser unless isDecrypted.
func (d *Decrypter) decryptFile(parser *document.Parser, file File) (plainText []byte, isDecrypted bool) {
	err := exec.ErrNotFound
	if d.Decrypt != nil {
		plainText, err = d.Decrypt(file)
	}
	if errors.Is(err, exec.ErrNotFound) {
		parser.AddErrorf(0, "install sops 3.10 or later in an earlier step", "the file is encrypted with SOPS, and the sops program is not on PATH")
	} else if err != nil {
		parser.AddErrorf(0, "provide one of the file's keys: SOPS_AGE_KEY for age, or roles/cloudkms.cryptoKeyDecrypter for Cloud KMS; edit the file only with sops",
			"sops cannot decrypt the file: %v", err)
	}
	return plainText, err == nil
}

// DecryptManifests is DecryptDocuments for Kubernetes objects. It omits an object whose kind or name stays encrypted.
func (d *Decrypter) DecryptManifests(parser *document.Parser, text []byte, roots []*yaml.Node) []*yaml.Node {
	errorCount, identity := len(parser.Errors), report.Ref{}
	if len(roots) == 1 && !isCiphertext(cmp.Or(document.FindNode(roots[0], "kind"), roots[0])) {
		identity = report.Ref{Kind: document.GetText(roots[0], "kind"), Name: document.GetText(roots[0], "metadata", "name")}
	}
	roots, isSkipped := d.DecryptDocuments(parser, text, roots)
	for _, failure := range parser.Errors[errorCount:] {
		failure.Ref = identity
	}
	return slices.DeleteFunc(roots, func(root *yaml.Node) bool {
		return isSkipped && (document.FindNode(root, "kind") == nil || document.FindNode(root, "metadata", "name") == nil)
	})
}

// hasKey reports whether the SOPS metadata lists a key of one of keyTypes, directly or in a key group.
func hasKey(metadata *yaml.Node, keyTypes ...string) bool {
	return slices.ContainsFunc(keyTypes, func(keyType string) bool { return len(document.GetItems(document.FindNode(metadata, keyType))) > 0 }) ||
		slices.ContainsFunc(document.GetItems(document.FindNode(metadata, "key_groups")), func(group *yaml.Node) bool { return hasKey(group, keyTypes...) })
}

func isCiphertext(node *yaml.Node) bool { return strings.HasPrefix(node.Value, ciphertextPrefix) }

// copyPlainText replaces each encrypted value under node with its counterpart under plain, and masks it.
// path is the dotted path of node, and key its last element. It reports whether the trees have the same structure.
func (d *Decrypter) copyPlainText(node, plain *yaml.Node, path, key string) bool {
	if isCiphertext(node) {
		// Masking an object's identity or a boolean would make all output unreadable.
		if !slices.Contains([]string{".apiVersion", ".kind", ".metadata.name", ".metadata.namespace"}, path) && !strings.HasSuffix(node.Value, "type:bool]") {
			d.Reporter.RegisterSecretInput(plain.Value)
			d.secretFields.Store(secretField{key, plain.Value}, true)
		}
		node.Value, node.Style, node.Tag = plain.Value, plain.Style, plain.Tag
		return plain.Kind == yaml.ScalarNode
	}
	// sops stores a comment in a list as an encrypted item.
	node.Content = slices.DeleteFunc(node.Content, func(item *yaml.Node) bool {
		return isCiphertext(item) && strings.HasSuffix(item.Value, "type:comment]")
	})
	if node.Kind != plain.Kind || len(node.Content) != len(plain.Content) {
		return false
	}
	for i, child := range node.Content {
		childPath, childKey := path, key
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			childKey = node.Content[i-1].Value
			childPath += "." + childKey
		}
		if !d.copyPlainText(child, plain.Content[i], childPath, childKey) {
			return false
		}
	}
	return true
}

// removeCiphertext removes the encrypted fields and list items under node.
func removeCiphertext(node *yaml.Node) {
	content := slices.DeleteFunc(document.GetItems(node), isCiphertext)
	for key, value := range document.IterateFields(node) {
		if !isCiphertext(value) {
			content = append(content, key, value)
		}
	}
	node.Content = content
	for _, child := range content {
		removeCiphertext(child)
	}
}
