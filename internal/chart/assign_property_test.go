package chart

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// chartModel is a chart whose generated values each have a name, which no edit changes.
type chartModel struct {
	random    *rand.Rand
	templates []*templateModel
	users     []string
	nextID    int
}

// templateModel renders one Secret or, with isPerUser, one for each user.
type templateModel struct {
	fileName, secretName   string
	isPerUser, hasChecksum bool
	entries                []*entryModel
}

// entryModel is one call. It fills a key of the Secret or, with isInFile, a line of its key "file".
type entryModel struct {
	name, expression                string
	isDisabled, isInFile, isPerUser bool
}

var (
	modelFunctions  = []string{"randAlphaNum 16", "randAlphaNum 24", "randAlpha 16", "randNumeric 16", "uuidv4", "randBytes 12", `include "hex" 12`}
	modelTransforms = []string{"", "", " | lower", " | sha256sum", " | b64enc", " | sha1sum | trunc 12", " | upper | b32enc"}
)

const modelHelpers = `{{- define "hex" }}{{ range until . }}{{ printf "%x" (randInt 0 16) }}{{ end }}{{ end }}`

func pickOne[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func insertAnywhere[T any](random *rand.Rand, items []T, item T) []T {
	return slices.Insert(items, random.IntN(len(items)+1), item)
}

func removeOne[T any](random *rand.Rand, items []T) []T {
	if len(items) < 2 {
		return items
	}
	index := random.IntN(len(items))
	return slices.Delete(items, index, index+1)
}

func shuffle[T any](random *rand.Rand, items []T) {
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

func (m *chartModel) newName(prefix string) string {
	m.nextID++
	return prefix + strconv.Itoa(m.nextID)
}

func (m *chartModel) addEntry(template *templateModel) {
	entry := &entryModel{name: m.newName("key"), expression: pickOne(m.random, modelFunctions) + pickOne(m.random, modelTransforms)}
	entry.isInFile, entry.isPerUser = m.random.IntN(3) == 0, !template.isPerUser && m.random.IntN(3) == 0
	template.entries = insertAnywhere(m.random, template.entries, entry)
}

func (m *chartModel) addTemplate() {
	template := &templateModel{fileName: m.newName("file"), secretName: m.newName("secret"), isPerUser: m.random.IntN(4) == 0, hasChecksum: m.random.IntN(2) == 0}
	m.addEntry(template)
	m.addEntry(template)
	m.templates = insertAnywhere(m.random, m.templates, template)
}

// listEdits returns the edits by name.
func (m *chartModel) listEdits() map[string]func() {
	template := pickOne(m.random, m.templates)
	entry := pickOne(m.random, template.entries)
	return map[string]func(){
		"add a call":        func() { m.addEntry(template) },
		"remove a call":     func() { template.entries = removeOne(m.random, template.entries) },
		"toggle a call":     func() { entry.isDisabled = !entry.isDisabled },
		"reorder calls":     func() { shuffle(m.random, template.entries) },
		"add a template":    m.addTemplate,
		"remove a template": func() { m.templates = removeOne(m.random, m.templates) },
		"rename a template": func() { template.fileName = m.newName("file") },
		"merge templates":   func() { template.fileName = pickOne(m.random, m.templates).fileName },
		"reorder templates": func() { shuffle(m.random, m.templates) },
		"add a user":        func() { m.users = insertAnywhere(m.random, m.users, m.newName("user")) },
		"replace a user":    func() { m.users = insertAnywhere(m.random, removeOne(m.random, m.users), m.newName("user")) },
		"reorder users":     func() { shuffle(m.random, m.users) },
	}
}

func (m *chartModel) clone() *chartModel {
	copied := &chartModel{random: m.random, users: slices.Clone(m.users), nextID: m.nextID}
	for _, template := range m.templates {
		copiedTemplate := *template
		copiedTemplate.entries = nil
		for _, entry := range template.entries {
			copiedTemplate.entries = append(copiedTemplate.entries, new(*entry))
		}
		copied.templates = append(copied.templates, &copiedTemplate)
	}
	return copied
}

func (e *entryModel) formatLine(indent string) string {
	line := fmt.Sprintf("%s%s: '{{ %s }}'\n", indent, e.name, e.expression)
	if e.isPerUser {
		line = "{{- range .Values.users }}\n" + strings.Replace(line, ":", "-{{ . }}:", 1) + "{{- end }}\n"
	}
	return fmt.Sprintf("{{- if not $.Values.disabled.%s }}\n%s{{- end }}\n", e.name, line)
}

// formatChart returns the templates and the values.
func (m *chartModel) formatChart() (files map[string]string, values string) {
	files, disabled := map[string]string{"_helpers.tpl": modelHelpers}, []string{}
	for _, template := range m.templates {
		keys, fileLines := "", ""
		for _, entry := range template.entries {
			disabled = append(disabled, fmt.Sprintf("%s: %t", entry.name, entry.isDisabled))
			if entry.isInFile {
				fileLines += entry.formatLine("    ")
			} else {
				keys += entry.formatLine("  ")
			}
		}
		text := "---\napiVersion: v1\nkind: Secret\nmetadata: {name: '" + template.secretName + "'}\nstringData:\n" + keys + "  file: |\n    [logins]\n" + fileLines
		if template.isPerUser {
			text = "{{- range .Values.users }}\n" + strings.Replace(text, "'}", "-{{ . }}'}", 1) + "{{- end }}\n"
		}
		files[template.fileName+".yaml"] += text
		if template.hasChecksum {
			files["reader-"+template.secretName+".yaml"] = fmt.Sprintf("apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: %s\n  annotations:\n"+
				`    checksum: x{{ include "app/templates/%s.yaml" . | sha256sum }}`, template.secretName, template.fileName)
		}
	}
	return files, fmt.Sprintf("{users: [%s], disabled: {%s}}", strings.Join(m.users, ", "), strings.Join(disabled, ", "))
}

// listModelValues returns the generated values in data by their names.
func listModelValues(data map[string]string) map[string]string {
	values := map[string]string{}
	for name, text := range data {
		if !strings.HasSuffix(name, ".file") {
			values[name] = text
			continue
		}
		for line := range strings.Lines(text) {
			if key, value, found := strings.Cut(line, ": "); found {
				values[name+"."+key] = strings.Trim(value, "'\n")
			}
		}
	}
	return values
}

// editCounts counts the edits of all cases, and the values that outlived one.
type editCounts struct {
	byName                      map[string]int
	total, rejected, keptValues int
}

// checkEditHistory applies random edits. A value must keep its name, and must never have had another.
func checkEditHistory(t *testing.T, random *rand.Rand, counts *editCounts) {
	model, in := &chartModel{random: random, users: []string{"alice", "bob"}}, &installation{}
	model.addTemplate()
	previous, nameByValue := map[string]string{}, map[string]string{}
	for range 12 {
		edited := model.clone()
		edits := edited.listEdits()
		name := pickOne(random, slices.Sorted(maps.Keys(edits)))
		edits[name]()
		var files map[string]string
		files, in.values = edited.formatChart()
		result, err := in.renderTemplates(t, files)
		counts.total++
		if err != nil {
			assertErrorContains(t, err, "would overwrite a generated value")
			counts.rejected++
			continue
		}
		counts.byName[name]++
		in.storeResult(t, result)
		current := listModelValues(collectData(result.Objects))
		for valueName, value := range current {
			if expected, existed := previous[valueName]; existed && value != expected {
				t.Fatalf("%s: %s is %q, expected %q\n%s\n%v", name, valueName, value, expected, in.values, files)
			} else if existed {
				counts.keptValues++
			}
			if owner := cmp.Or(nameByValue[value], valueName); owner != valueName {
				t.Fatalf("%s: %s has the value of %s\n%s\n%v", name, valueName, owner, in.values, files)
			}
			nameByValue[value] = valueName
		}
		if repeated, err := in.renderTemplates(t, files); err != nil || repeated.IsChanged {
			t.Fatalf("%s: a second run is not a no-op, error %v", name, err)
		}
		model, previous = edited, current
	}
}

// TestPropertyGeneratedValuesStayInTheirFields takes its seed from GKEUP_CHAOS_SEED, and runs more cases if GKEUP_CHAOS is "full".
func TestPropertyGeneratedValuesStayInTheirFields(t *testing.T) {
	t.Parallel()
	seed, caseCount, counts := uint64(1), uint64(12), &editCounts{byName: map[string]int{}}
	if os.Getenv("GKEUP_CHAOS") == "full" {
		seed, caseCount = uint64(rand.Uint32()), 300
	}
	if given, err := strconv.ParseUint(os.Getenv("GKEUP_CHAOS_SEED"), 10, 64); err == nil {
		seed = given
	}
	t.Logf("GKEUP_CHAOS_SEED=%d", seed)
	for index := range caseCount {
		checkEditHistory(t, rand.New(rand.NewPCG(seed, index)), counts)
	}
	t.Logf("%d edits, %d rejected, %d values kept", counts.total, counts.rejected, counts.keptValues)
	const editKindCount = 12
	if len(counts.byName) != editKindCount || counts.keptValues < counts.total || counts.rejected*20 >= counts.total {
		t.Errorf("expected %d kinds of accepted edits, a kept value for each edit, and under 5%% rejected; actual %+v", editKindCount, counts)
	}
}
