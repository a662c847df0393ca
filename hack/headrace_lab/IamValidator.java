import java.io.IOException;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Stands in for MSK's side of an IAM login: the lab's issuer says whose a token is, and until when. */
public class IamValidator implements AuthenticateCallbackHandler {
    record Token(String value, String principalName, long lifetimeMs, Set<String> scope, Long startTimeMs)
            implements OAuthBearerToken {}

    @Override
    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        for (Callback callback : callbacks) {
            if (!(callback instanceof OAuthBearerValidatorCallback login)) {
                throw new UnsupportedCallbackException(callback);
            }
            URI question = URI.create(System.getProperty("lab.iam.uri") + login.tokenValue());
            try (var answer = question.toURL().openStream()) {
                String[] words = new String(answer.readAllBytes(), StandardCharsets.UTF_8).split(" ");
                login.token(new Token(login.tokenValue(), words[0], Long.parseLong(words[1]), Set.of(), null));
            } catch (IOException refusal) {
                login.error("invalid_token", null, null);
            }
        }
    }

    @Override
    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}

    @Override
    public void close() {}
}
