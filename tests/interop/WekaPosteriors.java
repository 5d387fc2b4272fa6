import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import weka.classifiers.bayes.net.BIFReader;
import weka.core.Instance;
import weka.core.Instances;

/**
 * Each argument is an XMLBIF file, with its rows beside it in FILE.rows: the class variable on the first line, then a
 * line of "variable=state" words for each row. Weka's class probabilities are written to FILE.weka, a list a line.
 */
public class WekaPosteriors {
    public static void main(String[] files) throws Exception {
        for (String file : files) {
            BIFReader network = new BIFReader().processFile(file);
            var lines = Files.readAllLines(Path.of(file + ".rows"));
            Instances header = network.m_Instances;
            header.setClass(header.attribute(lines.get(0)));
            StringBuilder output = new StringBuilder();
            for (String line : lines.subList(1, lines.size())) {
                Instance row = new Instance(1, new double[header.numAttributes()]);
                row.setDataset(header);
                for (String word : line.split(" ")) {
                    String[] parts = word.split("=");
                    row.setValue(header.attribute(parts[0]), parts[1]);
                }
                output.append(Arrays.toString(network.distributionForInstance(row))).append("\n");
            }
            Files.writeString(Path.of(file + ".weka"), output);
        }
    }
}
