//go:build bench

package outages

import (
	"fmt"
	"slices"
	"strings"
)

// row is one scenario, or the sum of several.
type row struct {
	name string
	over []scenario
}

// column gives its cell of a row, or "" if there is no result.
type column struct {
	name string
	cell func(row) string
}

func rowsOf(scenarios ...scenario) (rows []row) {
	for _, s := range scenarios {
		rows = append(rows, row{s.name, []scenario{s}})
	}
	return rows
}

// printTables prints the tables of docs/outages.md.
func printTables(all *results) {
	outages := slices.Concat(rowsOf(fiveOutages...), []row{{"**These five**", fiveOutages}}, rowsOf(furtherOutages...))
	everyone := contenders[:len(contenders)-1]
	programs := []contender{ourFleet, ourASG, stockASG, ourMIG, stockMIG}

	printTable("Unmet node-minutes", outages, all.means(unmet, everyone...)...)
	printTable("Our aws-ec2-fleet less", outages, all.differences(ourFleet, floor, karpenter, clusterAutoscaler, cloudRetry, stockASG, stockMIG)...)
	printTable("Our aws-asg less", outages, all.differences(ourASG, stockASG, karpenter, clusterAutoscaler, cloudRetry)...)
	printTable("Our gce-mig less", outages, all.differences(ourMIG, stockMIG, karpenter, clusterAutoscaler, cloudRetry)...)
	printTable("Unmet node-minutes", rowsOf(slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !s.risesAgain })...),
		all.means(unmet, ourFleet, cooling)...)
	printTable("Warned machines that end with work", rowsOf(spotWarnings), all.means(undrained, everyone[1:]...)...)

	printTable("Job-minutes of waiting", rowsOf(batchQueue), append(all.means(unmet, programs...),
		all.difference("aws-asg, ours less stock", ourASG, stockASG), all.difference("gce-mig, ours less stock", ourMIG, stockMIG))...)
	printTable("Node-minutes paid for", rowsOf(batchQueue), all.means(surplus, programs...)...)

	printTable("Surplus node-minutes", outages, all.means(surplus, everyone...)...)
	printTable("Calls that launch, resize or terminate", outages, all.means(writes, everyone[1:]...)...)
	printTable("Calls that read", outages, all.means(reads, programs...)...)
}

func (r *results) means(m measure, of ...contender) (columns []column) {
	for _, c := range of {
		columns = append(columns, column{c.name, func(row row) string {
			if s := r.series(m, c, row.over...); s != nil {
				return fmt.Sprintf("%.0f", s.mean())
			}
			return ""
		}})
	}
	return columns
}

func (r *results) differences(c contender, others ...contender) (columns []column) {
	for _, other := range others {
		columns = append(columns, r.difference(other.name, c, other))
	}
	return columns
}

// difference compares unmet demand seed by seed, and puts a clear loss in bold.
func (r *results) difference(name string, c, other contender) column {
	return column{name, func(row row) string {
		d := r.series(unmet, c, row.over...).minus(r.series(unmet, other, row.over...))
		if d == nil {
			return ""
		}
		text := strings.NewReplacer("+0.0", "0.0", "-0.0", "0.0").Replace(fmt.Sprintf("%+.1f ± %.1f", d.mean(), d.standardError()))
		if d.significant() && other.key != floor.key {
			return "**" + text + "**"
		}
		return text
	}}
}

// printTable leaves out the rows and columns that are empty.
func printTable(title string, rows []row, columns ...column) {
	columns = slices.DeleteFunc(columns, func(c column) bool { return !slices.ContainsFunc(rows, func(r row) bool { return c.cell(r) != "" }) })
	if len(columns) == 0 {
		return
	}
	heading := "| " + title + " |"
	for _, c := range columns {
		heading += " " + c.name + " |"
	}
	fmt.Printf("\n%s\n|---|%s\n", heading, strings.Repeat("--:|", len(columns)))
	for _, r := range rows {
		var cells []string
		for _, c := range columns {
			cells = append(cells, c.cell(r))
		}
		if strings.Join(cells, "") != "" {
			fmt.Printf("| %s | %s |\n", r.name, strings.Join(cells, " | "))
		}
	}
}
