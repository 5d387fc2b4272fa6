// Times Weka on a table of little-endian floats, row by row with the class last. Prints rows a CPU second: fit, predict.
// Arguments: FILE N_FEATURES MODEL KIND, where KIND is "codes", "strings" or "numbers".

import java.lang.management.ManagementFactory;
import java.nio.*;
import java.nio.file.*;
import weka.classifiers.Classifier;
import weka.core.*;

public class Peer {
    // This thread's alone, so Weka is not charged for Java's compiler or its garbage collector.
    static long cpuNanoseconds() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    static Instances table(FloatBuffer cells, int rows, int width, String kind, double[] building) {
        FastVector attributes = new FastVector();
        String[][] names = new String[width + 1][];
        for (int j = 0; j <= width; j++) {
            int most = 0;
            for (int i = 0; i < rows; i++) most = Math.max(most, (int) cells.get(i * (width + 1) + j));
            FastVector levels = new FastVector();
            names[j] = new String[most + 1];
            for (int level = 0; level <= most; level++) levels.addElement(names[j][level] = "level" + level);
            attributes.addElement(j < width && kind.equals("numbers") ? new Attribute("x" + j) : new Attribute("x" + j, levels));
        }
        long started = cpuNanoseconds();
        Instances data = new Instances("table", attributes, rows);
        for (int i = 0; i < rows; i++) {
            double[] row = new double[width + 1];
            for (int j = 0; j <= width; j++) {
                row[j] = cells.get(i * (width + 1) + j);
                if (kind.equals("strings")) row[j] = data.attribute(j).indexOfValue(names[j][(int) row[j]]);
            }
            data.add(new Instance(1, row));
        }
        data.setClassIndex(width);
        building[0] = kind.equals("strings") ? (cpuNanoseconds() - started) / 1e9 : 0;
        return data;
    }

    static Classifier model(String name, String kind) throws Exception {
        String tan = "-D -Q weka.classifiers.bayes.net.search.local.TAN -- -S ENTROPY";
        Classifier base = name.equals("tan")
            ? Classifier.forName("weka.classifiers.bayes.BayesNet", Utils.splitOptions(tan))
            : Classifier.forName("weka.classifiers.bayes." + (name.equals("nb") ? "NaiveBayes" : "AODE"), null);
        if (!kind.equals("numbers")) return base;
        weka.classifiers.meta.FilteredClassifier binned = new weka.classifiers.meta.FilteredClassifier();
        binned.setFilter(new weka.filters.supervised.attribute.Discretize());
        binned.setClassifier(base);
        return binned;
    }

    public static void main(String[] arguments) throws Exception {
        FloatBuffer cells = ByteBuffer.wrap(Files.readAllBytes(Path.of(arguments[0]))).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
        int width = Integer.parseInt(arguments[1]), all = cells.limit() / (width + 1);
        double fit = 0, predict = 0;
        for (int rows = 1000; ; rows = Math.min(all, rows * 4)) {
            double[] building = new double[1];
            Instances data = table(cells, rows, width, arguments[3], building);
            Classifier model = model(arguments[2], arguments[3]);
            long started = cpuNanoseconds();
            model.buildClassifier(data);
            long fitted = cpuNanoseconds();
            int done = 0;
            // The CPU clock is too slow to read for every row.
            long deadline = System.nanoTime() + 500_000_000;
            while (done < rows && System.nanoTime() < deadline) model.distributionForInstance(data.instance(done++));
            fit = Math.max(fit, rows / ((fitted - started) / 1e9 + building[0]));
            predict = Math.max(predict, done / ((cpuNanoseconds() - fitted) / 1e9 + building[0] * done / rows));
            if (rows == all || fitted - started > 5e8) break;
        }
        System.out.println(fit + " " + predict);
    }
}
