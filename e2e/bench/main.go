// Command bench measures gkeup and its peers on the sandbox, as whole processes, and prints Markdown tables.
// docs/performance.md has the method and the results.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// staggerInterval separates the starts of concurrent suites, so that they do not use the CPU at the same time.
const staggerInterval = 4 * time.Second

var (
	suitePattern = flag.String("only", "", "run only the suites that match `pattern`")
	skipPattern  = flag.String("skip", "^$", "skip the suites that match `pattern`")
	shouldList   = flag.Bool("list", false, "print the names of the selected suites and exit")
	runCount     = flag.Int("runs", 3, "runs of each suite; the tables show the median")
	objectCount  = flag.Int("objects", 1000, "objects in a large release; other sizes are a tenth of it and ten times it")
	roundTrip    = flag.Duration("round-trip", 40*time.Millisecond, "simulated round-trip time to both APIs")
	chartsDir    = flag.String("charts", "", "absolute `directory` of charts to use instead of generated ones")
	pluginsDir   = flag.String("helm-plugins", "", "absolute `directory` of Helm plugins that has helm-diff; adds helmfile apply as a peer")
	svgPath      = flag.String("svg", "", "draw the headline results in this `file`")
	shouldTrace  = flag.Bool("trace", false, "log the time of each request to the API server")

	repoDir = must(filepath.Abs(".."))
)

// suite is a sequence of measurements that share a sandbox.
type suite struct {
	name string
	run  func(*benchmarkEnvironment)
	// isLatencyBound suites run last and concurrently. They spend minutes waiting for sequential requests.
	isLatencyBound bool
}

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	selected, skipped := regexp.MustCompile(*suitePattern), regexp.MustCompile(*skipPattern)
	suites := slices.DeleteFunc(slices.Concat(listChartSuites(), listWorkloadSuites(), listClusterSuites(), listResourceSuites(), listOfflineSuites(), listCommandSuites()),
		func(s suite) bool { return !selected.MatchString(s.name) || skipped.MatchString(s.name) })
	if len(suites) == 0 {
		log.Fatal("no suite matches -only and -skip")
	}
	if *shouldList {
		for _, s := range suites {
			fmt.Println(s.name)
		}
		return
	}
	results := &resultSet{}
	failureCount := runSuites(suites, results)
	results.printComparison(os.Stdout)
	results.printEntryPoints(os.Stdout)
	if *svgPath != "" {
		panicOnError(os.WriteFile(*svgPath, results.drawSVG(), 0o644))
	}
	if failureCount > 0 {
		log.Fatalf("%d runs of a suite failed, so the tables are incomplete", failureCount)
	}
}

// runSuites runs each suite runCount times, and returns the number of runs that failed.
func runSuites(suites []suite, results *resultSet) int64 {
	var failureCount atomic.Int64
	runSuite := func(s suite) {
		defer func() {
			if err := recover(); err != nil {
				log.Printf("%s failed: %v", s.name, err)
				failureCount.Add(1)
			}
		}()
		log.Println(s.name)
		env := newBenchmarkEnvironment(results)
		defer env.Close()
		s.run(env)
	}
	repeated := slices.Repeat(suites, *runCount)
	for _, s := range repeated {
		if !s.isLatencyBound {
			runSuite(s)
		}
	}
	var running sync.WaitGroup
	for _, s := range repeated {
		if s.isLatencyBound {
			running.Go(func() { runSuite(s) })
			time.Sleep(staggerInterval)
		}
	}
	running.Wait()
	return failureCount.Load()
}

// panicOnError aborts the current suite if err is not nil.
func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}
