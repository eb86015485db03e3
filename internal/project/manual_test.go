package project

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var root = os.DirFS("../..")

// filesEndingIn returns the text of the project's files by their paths.
func filesEndingIn(t *testing.T, suffix string) map[string]string {
	files := map[string]string{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, suffix) || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(root, name)
		files[name] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files ending in %s: %v", len(files), suffix, err)
	}
	return files
}

func oneLine(code string) string { return strings.Join(strings.Fields(code), " ") }

// The compiler checks the sources, and so the manual, whose code must be quoted from them.
func TestTheManualQuotesCodeThatCompiles(t *testing.T) {
	var sources []string
	for _, text := range filesEndingIn(t, ".go") {
		sources = append(sources, oneLine(text))
	}
	goBlock := regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	for name, text := range filesEndingIn(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			code := oneLine(block[1])
			if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, code) }) {
				t.Errorf("%s has code that is in no Go file:\n%s", name, block[1])
			}
		}
	}
}

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	localLink   = regexp.MustCompile(`\]\(([\w./-]*)(?:#([^)\s]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#{1,6} +(.*\S)`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// anchorsOf returns the anchors that GitHub gives to a page's headings.
func anchorsOf(page string) (anchors []string) {
	uses := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		anchor := name
		if uses[name] > 0 {
			anchor += "-" + strconv.Itoa(uses[name])
		}
		uses[name]++
		anchors = append(anchors, anchor)
	}
	return anchors
}

func TestAnchorsAreSpeltAsOnGitHub(t *testing.T) {
	got := anchorsOf("# Another program's table\r\n```sh\n# a comment\n```\n## `InTx`, at 1.5\n## Errors\n### Errors\n")
	if want := []string{"another-programs-table", "intx-at-15", "errors", "errors-1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages := filesEndingIn(t, ".md")
	for name, text := range pages {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(text, ""), "")
		for _, link := range localLink.FindAllStringSubmatch(prose, -1) {
			target, anchor := name, link[2]
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			if _, err := fs.Stat(root, target); err != nil {
				t.Errorf("%s links to %s: %v", name, link[1], err)
			} else if anchor != "" && !slices.Contains(anchorsOf(pages[target]), anchor) {
				t.Errorf("%s links to #%s, which is no heading of %s", name, anchor, target)
			}
		}
		if path.Dir(name) == "docs" && !strings.Contains(pages["README.md"], "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
	}
}
