// What a waiting compiler warms itself up on. It never runs.
import java.io.*;
import java.util.*;
public class Rehearsal {
    static long[] memo = new long[9];
    public static void main(String[] args) throws IOException {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        Map<String, List<Integer>> all = new HashMap<>();
        PriorityQueue<int[]> queue = new PriorityQueue<>((a, b) -> Integer.compare(a[0], b[0]));
        for (String word : in.readLine().split(" ")) all.computeIfAbsent(word, k -> new ArrayList<>()).add(new Scanner(word).nextInt());
        for (int i = 0; i < memo.length && !queue.isEmpty(); i++) memo[i] += Math.max(queue.poll()[0], 1L);
        Arrays.sort(memo);
        assert all.values().stream().mapToInt(List::size).sum() > 0;
        System.out.println(new StringBuilder().append(new TreeSet<>(all.keySet())) + " " + memo[0]);
    }
}
