package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestTutorial runs each sh block of docs/tutorial.md, and requires each line of the text block after it in its output.
func TestTutorial(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.GKE.EnableEagerStart()
	e := newTestEnvironment(s, t.TempDir())
	page := readFile(t, filepath.Join(repoDir, "docs", "tutorial.md"))
	steps := regexp.MustCompile("(?s)```sh\n(.*?)```\n\n```text\n(.*?)\n```").FindAllStringSubmatch(page, -1)
	if expected := strings.Count(page, "```sh"); len(steps) != expected || expected == 0 {
		t.Fatalf("expected a text block after each of %d sh blocks, actual %d", expected, len(steps))
	}
	for _, step := range steps {
		script, expectedLines := step[1], strings.Split(step[2], "\n")
		output, err := e.newCommand(t.Context(), "sh", "-ec", `gkeup() { "$0" "$@"; }`+"\n"+script, binaryPath).CombinedOutput()
		if shouldFail := strings.Contains(script, "# exits with code 1"); shouldFail != (err != nil) {
			t.Fatalf("%s\nexpected failure=%t, actual error %v\n%s", script, shouldFail, err, output)
		}
		assertContains(t, string(output), expectedLines...)
	}
}

func TestTroubleshooting_QuotesMessagesOfTheSource(t *testing.T) {
	t.Parallel()
	var source strings.Builder
	for _, path := range listFiles(t, "internal", ".go") {
		if !strings.HasSuffix(path, "_test.go") {
			source.WriteString(readFile(t, path))
		}
	}
	rows := regexp.MustCompile("(?m)^\\| `([^`]+)` \\|").FindAllStringSubmatch(readFile(t, filepath.Join(repoDir, "docs", "troubleshooting.md")), -1)
	if len(rows) == 0 {
		t.Fatal("expected rows that start with a message")
	}
	for _, row := range rows {
		if !strings.Contains(source.String(), row[1]) {
			t.Errorf("expected the message %q in the source", row[1])
		}
	}
}

func TestDocs_HaveNoBrokenLinks(t *testing.T) {
	t.Parallel()
	linkPattern, linkCount := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), 0
	for _, page := range append(listFiles(t, "docs", ".md"), must(filepath.Glob(filepath.Join(repoDir, "*.md")))(t)...) {
		for _, link := range linkPattern.FindAllStringSubmatch(readFile(t, page), -1) {
			linkCount++
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !listAnchors(readFile(t, target))[link[2]] {
				t.Errorf("%s: expected the target of %s to exist", filepath.Base(page), link[0])
			}
		}
	}
	if linkCount == 0 {
		t.Error("expected links in the docs")
	}
}

// listAnchors returns the anchors that GitHub derives from the headings of page.
func listAnchors(page string) map[string]bool {
	anchors := map[string]bool{}
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		text := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors[strings.ReplaceAll(text, " ", "-")] = true
	}
	return anchors
}

// listFiles returns the files with extension below the repository's directory.
func listFiles(t *testing.T, directory, extension string) (paths []string) {
	err := filepath.WalkDir(filepath.Join(repoDir, directory), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == extension {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

// TestDocs_KeepSettingsOfExternalServices checks settings whose effect only GitHub or Google could show.
func TestDocs_KeepSettingsOfExternalServices(t *testing.T) {
	t.Parallel()
	assertContains(t, readFile(t, filepath.Join(repoDir, "docs", "history.md")), "\nconcurrency: rollback ")
	assertContains(t, readFile(t, filepath.Join(repoDir, "docs", "authentication.md")),
		"disks | Also `roles/container.developer` |", "`roles/container.admin` if they include RBAC objects or webhook configurations")
	workflow := readFile(t, filepath.Join(repoDir, ".github", "workflows", "release.yml"))
	guarded := regexp.MustCompile(`uses: actions/attest@\S+\s+if: \$\{\{ !github.event.repository.private \}\}`).FindAllString(workflow, -1)
	if stepCount := strings.Count(workflow, "uses: actions/attest"); len(guarded) != stepCount {
		t.Errorf("expected all %d attestation steps to be skipped in a private repository, actual: %d", stepCount, len(guarded))
	}
}
