import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.io.ByteArrayInputStream;

/** java Client.java URL BODY: posts with the stock client, which offers an upgrade to HTTP/2, and prints each answer. */
public class Client {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        var post = HttpRequest.newBuilder(URI.create(arguments[0])).header("Content-Type", "application/json");
        var body = arguments[1];
        HttpRequest[] requests = {
            post.POST(BodyPublishers.ofString(body)).build(),
            post.POST(BodyPublishers.ofString(body + " ".repeat(300_000))).build(),
            post.POST(BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(body.getBytes()))).build(),
            post.POST(BodyPublishers.ofString(body)).expectContinue(true).build(),
        };
        for (var request : requests) {
            System.out.println(client.send(request, BodyHandlers.ofString()).body());
        }
    }
}
